"""The commands as functions: `run(compile(load("model.onnx"), "llvm"), "cpu")`."""

from stepwell.driver.tvmc._compiling import TVMCModel, compile, load
from stepwell.driver.tvmc._running import TVMCPackage, TVMCResult, run
from stepwell.driver.tvmc._tuning import tune

__all__ = ["TVMCModel", "TVMCPackage", "TVMCResult", "compile", "load", "run", "tune"]
