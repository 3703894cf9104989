from pipegauge._model.settings import Settings


class ServerSettings(Settings):
    url: str | None = None  # where people reach the dashboard; alerts link to it
