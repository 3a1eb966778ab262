"""Times Cubinet beside CMake and Ninja with plain nvcc, ccache and sccache."""
