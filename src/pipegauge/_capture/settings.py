from pipegauge._model.settings import Settings


class Watch(Settings):
    type: str
