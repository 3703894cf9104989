from pipegauge._model.settings import Settings


class ArchiveSettings(Settings):
    pass


class RunLogSettings(Settings):
    pass


class AlertSettings(Settings):
    pass


class IncidentSettings(Settings):
    pass
