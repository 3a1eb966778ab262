import array
import os
import subprocess
import sys
import unittest
from pathlib import Path

import cubinet

CHOICES = {"arch": 90, "cuda": os.environ["CUDA"]}


def line_of(mark):
    lines = Path(__file__).read_text(encoding="utf-8").splitlines()
    return f"{__file__}:{next(number for number, line in enumerate(lines, 1) if line.endswith(f'// {mark}'))}"


class Floats:
    def __init__(self, values, **more):
        self.values = array.array("f", values)
        data = (self.values.buffer_info()[0], False)
        self.__array_interface__ = {"data": data, "shape": (len(values),), "typestr": "<f4", **more}


class Host(unittest.TestCase):
    def test_arguments_are_passed_and_checked(self):
        source = """
            double sum(cubinet::HostTensor<const float> x, int8_t times, const char* note) {
                CUBINET_CHECK(note[0] == 'a', "the note is wrong");  // check
                double all = 0;
                for (int64_t i = 0; i < x.numel(); ++i) all += x.data()[i];
                return all * times;
            }
            template <class T> T same(T x) { return x; }
            CUBINET_EXPORT_AS(wide, same<uint64_t>);
            CUBINET_EXPORT_AS(narrow, same<int>);
            void on_gpu(float*) {}
        """
        module = cubinet.load(source, functions=["sum", "on_gpu"], **CHOICES)
        self.assertEqual(module.sum(Floats([1, 2.5]), -2, "aé"), -7)
        self.assertEqual((module.wide(2**64 - 1), module.narrow(-5)), (2**64 - 1, -5))
        for error, text, args in [
            (RuntimeError, f"{line_of('check')}: the note is wrong", (Floats([1]), 1, "b")),
            (OverflowError, "argument 2 of sum is 128", (Floats([1]), 128, "a")),
            (TypeError, "must be an integer", (Floats([1]), 1.5, "a")),
            (TypeError, "must hold float32, and holds int32", (Floats([1], typestr="<i4"), 1, "a")),
            (TypeError, "must be contiguous", (Floats([1, 2, 3, 4], shape=(2,), strides=(8,)), 1, "a")),
            (TypeError, "takes 3 arguments", ()),
        ]:
            with self.assertRaises(error) as raised:
                module.sum(*args)
            self.assertIn(text, str(raised.exception))
        self.assertRaisesRegex(TypeError, "must be on a GPU", module.on_gpu, Floats([1]))

    def test_an_error_names_the_line_in_this_file(self):
        source = """
            __global__ void fill(int* out) {
                *out = unknown_name;  // mistake
            }
        """
        with self.assertRaises(cubinet.BuildError) as raised:
            cubinet.load(source, **CHOICES)
        self.assertIn(f"{line_of('mistake')}: error", str(raised.exception))

    def test_each_load_runs_the_files_as_they_are_then(self):
        Path("a [1] {é}.cpp").write_text('#include "value.h"\nint value() { return VALUE; }\nCUBINET_EXPORT(value);')
        modules = []
        for value in (1, 2):
            Path("value.h").write_text(f"#define VALUE {value}\n")
            modules.append(cubinet.load(files=["a [1] {é}.cpp"], **CHOICES))
        modules.append(
            cubinet.load(
                '#include "value.h"\nint value() { return VALUE + MORE; }',
                functions=["value"],
                defines={"MORE": 40},
                **CHOICES,
            )
        )
        self.assertEqual([module.value() for module in modules], [1, 2, 42])

    def test_activate_replaces_its_earlier_choices(self):
        script = (
            "import cubinet, os, subprocess\n"
            f"cubinet.activate(arch=80, cuda={CHOICES['cuda']!r}); path = os.environ['PATH']\n"
            f"cubinet.activate(arch=[90], cuda={CHOICES['cuda']!r}); assert os.environ['PATH'] == path\n"
            "subprocess.run('nvcc -ptx k.cu', shell=True, check=True)"
        )
        Path("k.cu").write_text("__global__ void fill(int* out) { *out = 1; }")
        subprocess.run([sys.executable, "-B", "-c", script], check=True)
        self.assertIn(".target sm_90", Path("k.ptx").read_text())


class Torch(unittest.TestCase):
    def test_tensors_go_both_ways(self):
        import torch

        source = """
            cubinet::HostTensor<long> twice(cubinet::HostTensor<const long> x) {
                auto y = cubinet::empty_like(x);
                for (int64_t i = 0; i < x.numel(); ++i) y.data()[i] = 2 * x.data()[i];
                return y;
            }
        """
        module, x = cubinet.load(source, functions=["twice"], **CHOICES), torch.arange(12).reshape(3, 4)
        self.assertTrue(torch.equal(module.twice(x[1:]), 2 * x[1:]))
        self.assertEqual(module.twice(x[:0]).shape, (0, 4))
        self.assertRaisesRegex(TypeError, "contiguous", module.twice, x.T)
        self.assertRaisesRegex(TypeError, "data of its own", module.twice, torch.masked.masked_tensor(x, x > 0))
        self.assertEqual(module.twice(x.numpy()[1, 2]).item(), 12)

    def test_another_binding(self):
        Path("bound.cpp").write_text(
            '#include <pybind11/pybind11.h>\nPYBIND11_MODULE(bound, m) { m.def("value", [] { return VALUE; }); }'
        )
        for value in (7, 8):
            module = cubinet.load(files=["bound.cpp"], name="bound", binding="pybind11", defines=[f"VALUE={value}"])
            self.assertEqual(module.value(), value)


class Gpu(unittest.TestCase):
    def test_kernels_run_on_the_current_stream(self):
        import torch

        source = """
            #include <cuda_fp16.h>
            __global__ void add_kernel(cubinet::StridedTensor<const __half> x, float by, __half* y) {
                int64_t i = blockIdx.x * blockDim.x + threadIdx.x, width = x.size(-1);
                if (i < x.numel()) y[i] = float(x.data()[i / width * x.stride(0) + i % width * x.stride(1)]) + by;
            }
            cubinet::Tensor<__half> add(cubinet::StridedTensor<const __half> x, float by, int threads) {
                auto y = cubinet::empty<__half>({x.size(0), x.size(1)});
                add_kernel<<<(x.numel() + threads - 1) / threads, threads, 0, cubinet::stream()>>>(x, by, y.data());
                return y;
            }
        """
        module = cubinet.load(source, functions=["add"], cuda=CHOICES["cuda"])
        with torch.cuda.stream(torch.cuda.Stream()):
            torch.cuda._sleep(10**8)
            x = torch.randint(100, (300, 500), device="cuda").half().T
            self.assertTrue(torch.equal(module.add(x, 2, 256), x + 2))
        self.assertRaisesRegex(RuntimeError, "invalid", module.add, x, 2, 4096)
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            y = module.add(x, 3, 128)
        x += 1
        graph.replay()
        self.assertTrue(torch.equal(y, x + 3))


unittest.main()
