from pipegauge._model.settings import Settings


class RegressionSettings(Settings):
    pass


class RulesSettings(Settings):
    pass


class ForestSettings(Settings):
    pass
