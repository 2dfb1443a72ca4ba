from bayeszoo.inference.result import Fit
class RunnerFit(Fit): pass
