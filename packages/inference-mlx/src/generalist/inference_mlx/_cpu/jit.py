"""Turns written code into machine code for this processor."""

import threading
from functools import cache
from typing import Any

from llvmlite import binding as llvm

from generalist.inference_mlx._cpu.code import Code

_compiling = threading.Lock()


@cache
def processor() -> tuple[str, str]:
    """LLVM's name for this processor, and its list of features."""
    return llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()


def converts_float16() -> bool:
    """Whether one instruction widens float16. If not, LLVM calls a library that may be absent."""
    return "-f16c" not in processor()[1].split(",")


def compile_function(code: Code) -> int:
    """Finish the function and return its address, which is good until the process ends."""
    code.builder.ret_void()
    with _compiling:
        machine = _target_machine()
        module = llvm.parse_assembly(str(code.module))
        module.triple = machine.triple
        module.data_layout = str(machine.target_data)
        module.verify()
        _optimize(module, machine)
        engine = llvm.create_mcjit_compiler(module, machine)
        engine.finalize_object()
        address: int = engine.get_function_address(code.builder.function.name)
        engine.detach()  # never freed: a helper thread may be inside while Python shuts down
    return address


def _target_machine() -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    name, features = processor()
    target = llvm.Target.from_triple(llvm.get_process_triple())
    return target.create_target_machine(cpu=name, features=features, opt=2, jit=True)


def _optimize(module: Any, machine: Any) -> None:
    options = llvm.create_pipeline_tuning_options(speed_level=1)
    # The kernels are unrolled and vectorized as they are written.
    options.loop_unrolling = False
    options.loop_vectorization = False
    options.slp_vectorization = False
    passes = llvm.create_pass_builder(machine, options)
    passes.getModulePassManager().run(module, passes)
