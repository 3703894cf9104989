from pipegauge._model.settings import Settings


class FileOptions(Settings):
    pass
