"""The back ends. One that runs kernels has `load(program, **options)`, which returns a `ptokit.ir.Launch`."""
