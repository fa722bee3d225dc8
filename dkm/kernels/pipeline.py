"""numba's compiler, with requests to LLVM that numba has no option for."""

from typing import Any

from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import CompilerBase, DefaultPassBuilder
from numba.core.compiler_machinery import register_pass
from numba.core.lowering import Lower
from numba.core.typed_passes import NativeLowering


class _Lower(Lower):
    def setup_function(self, fndesc: Any) -> None:
        super().setup_function(fndesc)
        # Loops over features often run once or twice. Unrolling them costs time, to run and to compile.
        self.function.attributes.add("optsize")
        if not self.flags.forceinline:
            self.function.attributes.add("noinline")


class _Library(JITCodeLibrary):
    """One round of optimizing. numba adds two, mostly to prune the reference counts that kernels lack."""

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        manager, builder = self._codegen._module_pass_manager()
        manager.run(self._final_module, builder)


class _StepLibrary(_Library):
    def _finalize_final_module(self) -> None:
        """A step is copied into each caller, so it needs no machine code of its own."""
        self._finalized = True


@register_pass(mutates_CFG=True, analysis_only=False)
class _Lowering(NativeLowering):
    _name, lowering_class = "dkm_lowering", _Lower

    def run_pass(self, state: Any) -> bool:
        is_step = state.flags.no_compile = state.flags.no_cpython_wrapper
        kind = _StepLibrary if is_step else _Library
        state.library = kind(state.targetctx.codegen(), state.func_id.func_qualname)
        state.library.enable_object_caching()
        changed = super().run_pass(state)
        if is_step:  # numba knows a function by its entry point, which must be some built-in of its own
            state.cr = state.cr._replace(cfunc=object().__sizeof__)
            state.targetctx.insert_user_function(state.cr.cfunc, state.cr.fndesc, [state.library])
        return changed


class Pipeline(CompilerBase):
    def define_pipelines(self) -> list[Any]:
        manager = DefaultPassBuilder.define_nopython_pipeline(self.state)
        manager.passes = [(_Lowering if one is NativeLowering else one, job) for one, job in manager.passes]
        return [manager]
