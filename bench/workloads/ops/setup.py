from glob import glob
from os.path import abspath

from setuptools import setup  # type: ignore[import-not-found, import-untyped, unused-ignore]
from torch.utils.cpp_extension import BuildExtension, CUDAExtension  # type: ignore[import-not-found, unused-ignore]

module = CUDAExtension(
    "ops",
    sorted(glob("src/*.cu") + glob("src/*.cpp")),
    include_dirs=[abspath("include")],
    extra_compile_args={"cxx": ["-O3", "-g0"], "nvcc": ["-O3"]},
)
setup(name="ops", version="1.0.0", ext_modules=[module], cmdclass={"build_ext": BuildExtension}, packages=[])
