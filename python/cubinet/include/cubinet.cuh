// What the code given to cubinet.load() sees. It includes nothing of torch or Python, which is why a kernel compiles quickly.
// `_calls.py` has the other side of each layout here.
#pragma once

#include <cstdint>
#include <cstdio>
#include <cuda_runtime_api.h>
#include <exception>
#include <initializer_list>
#include <type_traits>
#include <utility>

struct __half;
struct __nv_bfloat16;

namespace cubinet {

enum class DType : int32_t {
    any, boolean, int8, int16, int32, int64, uint8, uint16, uint32, uint64, float16, bfloat16, float32, float64
};

template <class T> constexpr DType dtype_of() {
    using Plain = std::remove_cv_t<T>;
    if constexpr (std::is_void_v<Plain>) return DType::any;
    else if constexpr (std::is_same_v<Plain, bool>) return DType::boolean;
    else if constexpr (std::is_same_v<Plain, __half>) return DType::float16;
    else if constexpr (std::is_same_v<Plain, __nv_bfloat16>) return DType::bfloat16;
    else if constexpr (std::is_same_v<Plain, float>) return DType::float32;
    else if constexpr (std::is_same_v<Plain, double>) return DType::float64;
    else {
        static_assert(std::is_integral_v<Plain> && sizeof(Plain) <= 8, "a tensor's elements must be plain numbers");
        constexpr int step = sizeof(Plain) == 1 ? 0 : sizeof(Plain) == 2 ? 1 : sizeof(Plain) == 4 ? 2 : 3;
        return DType(int(std::is_signed_v<Plain> ? DType::int8 : DType::uint8) + step);
    }
}

namespace detail {

constexpr int most_dims = 8;

enum class Kind : int32_t { none, number, text, tensor, strided_tensor, host_tensor };

struct Value {
    union {
        void* data;
        int64_t integer;
        double real;
    };
    // A tensor's place among the arguments, and those that the call has made.
    int64_t handle, dtype, dims, sizes[most_dims], strides[most_dims];
};

struct Result {
    Value value;
    char message[2048];
};

struct Call {
    // -1 for the current GPU, and -2 if the call has nothing to do with one so far.
    int64_t device;
    cudaStream_t stream;
    void* (*allocate)(int64_t dtype, int64_t dims, const int64_t* sizes, int64_t device, Result* call);
};

struct UnderWay {
    const Call* call;
    Result* result;
    int64_t tensors;
};

inline thread_local UnderWay under_way{};

// Its text is in the result already.
struct Failure {};

[[noreturn]] inline void fail(const char* text, const char* place = "") {
    if (!under_way.result) {
        std::fprintf(stderr, "%s%s\n", place, text);
        std::terminate();
    }
    std::snprintf(under_way.result->message, sizeof(Result::message), "%s%s", place, text);
    throw Failure{};
}

// A view of a tensor that Python owns. It holds for one call, and can be passed to a kernel.
template <class T, Kind kind> class View {
public:
    explicit View(const Value& value) : value_(value) {}

    template <class Other, std::enable_if_t<std::is_convertible_v<Other*, T*>, int> = 0>
    View(const View<Other, kind>& other) : value_(other.value()) {}

    __host__ __device__ T* data() const { return static_cast<T*>(value_.data); }
    __host__ __device__ DType dtype() const { return DType(value_.dtype); }
    __host__ __device__ int dim() const { return int(value_.dims); }

    // A negative index counts from the end. Past the dimensions that there are, the size is 1 and the stride 0.
    __host__ __device__ int64_t size(int index) const { return has(index) ? value_.sizes[place(index)] : 1; }
    __host__ __device__ int64_t stride(int index) const { return has(index) ? value_.strides[place(index)] : 0; }

    __host__ __device__ int64_t numel() const {
        int64_t count = 1;
        for (int index = 0; index < dim(); ++index) count *= value_.sizes[index];
        return count;
    }

    const Value& value() const { return value_; }

private:
    __host__ __device__ bool has(int index) const { return -dim() <= index && index < dim(); }
    __host__ __device__ int place(int index) const { return index < 0 ? index + dim() : index; }

    Value value_;
};

inline Value allocate(DType dtype, int64_t dims, const int64_t* sizes, Kind kind) {
    int device = -1;
    if (!under_way.call) fail("only the thread that Python has called can make a tensor");
    if (dims > most_dims) fail("a tensor has at most 8 dimensions");
    if (kind != Kind::host_tensor && cudaGetDevice(&device) != cudaSuccess) fail("there is no GPU");
    Value value{};
    value.data = under_way.call->allocate(int64_t(dtype), dims, sizes, device, under_way.result);
    value.handle = under_way.tensors++;
    if (!value.data) fail("a tensor could not be made");
    value.dtype = int64_t(dtype);
    value.dims = dims;
    for (int64_t index = dims - 1, stride = 1; index >= 0; stride *= sizes[index--]) {
        value.sizes[index] = sizes[index];
        value.strides[index] = stride;
    }
    return value;
}

struct Type {
    Kind kind;
    DType dtype;
    int32_t is_const;
};

template <class T, class = void> struct Passed {
    static_assert(!std::is_same_v<T, T>, "an exported function takes tensors, pointers, numbers and const char*");
};

template <> struct Passed<void> {
    static constexpr Type type{Kind::none, DType::any, 0};
};

template <class T> struct Passed<T, std::enable_if_t<std::is_arithmetic_v<T>>> {
    static constexpr Type type{Kind::number, dtype_of<T>(), 0};
    static T read(const Value& value) { return std::is_floating_point_v<T> ? T(value.real) : T(value.integer); }
    static void write(T number, Value& value) {
        if constexpr (std::is_floating_point_v<T>) value.real = number;
        else value.integer = int64_t(number);
    }
};

template <> struct Passed<const char*> {
    static constexpr Type type{Kind::text, DType::any, 1};
    static const char* read(const Value& value) { return static_cast<const char*>(value.data); }
};

template <class T> struct Passed<T*> {
    static constexpr Type type{Kind::tensor, dtype_of<T>(), std::is_const_v<T>};
    static T* read(const Value& value) { return static_cast<T*>(value.data); }
};

template <class T, Kind kind> struct Passed<View<T, kind>> {
    static constexpr Type type{kind, dtype_of<T>(), std::is_const_v<T>};
    static View<T, kind> read(const Value& value) { return View<T, kind>(value); }
    static void write(const View<T, kind>& view, Value& value) { value = view.value(); }
};

struct Export {
    const Export* next;
    const char* name;
    int (*call)(const Call*, Result*);
    // Of what it returns, then of its parameters.
    const Type* types;
    int64_t count;
};

inline const Export* exports = nullptr;

template <class Returned, class... Parameters, size_t... indices>
void invoke(Returned (*function)(Parameters...), const Value* values, Value& out, std::index_sequence<indices...>) {
    if constexpr (std::is_void_v<Returned>) function(Passed<std::decay_t<Parameters>>::read(values[indices])...);
    else Passed<std::decay_t<Returned>>::write(function(Passed<std::decay_t<Parameters>>::read(values[indices])...), out);
}

template <auto function, size_t count> int call(const Call* call, Result* result) {
    const UnderWay outer = std::exchange(under_way, UnderWay{call, result, count});
    int before = -1, has_failed = 1;
    if (call->device >= 0 && cudaGetDevice(&before) == cudaSuccess && before != call->device) cudaSetDevice(int(call->device));
    else before = -1;
    const auto report = [&](const char* text) { std::snprintf(result->message, sizeof(Result::message), "%s", text); };
    try {
        invoke(function, reinterpret_cast<const Value*>(call + 1), result->value, std::make_index_sequence<count>{});
        has_failed = 0;
    } catch (const Failure&) {
    } catch (const std::exception& error) {
        report(error.what());
    } catch (...) {
        report("it has thrown an exception");
    }
    // With no GPU in play, the runtime's only error may be that the machine has none.
    const cudaError_t error = cudaGetLastError();
    const bool lacks_gpu = error == cudaErrorInsufficientDriver || error == cudaErrorNoDevice || error == cudaErrorStubLibrary;
    if (!has_failed && error != cudaSuccess && !(lacks_gpu && call->device == -2)) {
        report(cudaGetErrorString(error));
        has_failed = 1;
    }
    if (before >= 0) cudaSetDevice(before);
    under_way = outer;
    return has_failed;
}

template <auto function, class Returned, class... Parameters> Export describe(const char* name, Returned (*)(Parameters...)) {
    static constexpr Type types[] = {Passed<std::decay_t<Returned>>::type, Passed<std::decay_t<Parameters>>::type...};
    return Export{exports, name, &call<function, sizeof...(Parameters)>, types, 1 + sizeof...(Parameters)};
}

struct Exporting {
    explicit Exporting(Export described) : own(described) { exports = &own; }
    Export own;
};

}  // namespace detail

// Contiguous, on a GPU. With `void` it takes any type of element.
template <class T> using Tensor = detail::View<T, detail::Kind::tensor>;
// On a GPU, with any strides.
template <class T> using StridedTensor = detail::View<T, detail::Kind::strided_tensor>;
// Contiguous, on the CPU.
template <class T> using HostTensor = detail::View<T, detail::Kind::host_tensor>;

// The stream on which the caller's tensors are in use. Launch kernels there.
inline cudaStream_t stream() { return detail::under_way.call ? detail::under_way.call->stream : nullptr; }

// A new torch tensor on the GPU, to return or to work in.
template <class T> Tensor<T> empty(std::initializer_list<int64_t> sizes) {
    return Tensor<T>(detail::allocate(dtype_of<T>(), int64_t(sizes.size()), sizes.begin(), detail::Kind::tensor));
}

// A new contiguous one with the same sizes, type and place.
template <class T, detail::Kind kind>
auto empty_like(const detail::View<T, kind>& like) {
    constexpr auto made = kind == detail::Kind::host_tensor ? kind : detail::Kind::tensor;
    return detail::View<std::remove_const_t<T>, made>(detail::allocate(like.dtype(), like.dim(), like.value().sizes, made));
}

}  // namespace cubinet

extern "C" __attribute__((used, visibility("default"))) inline const cubinet::detail::Export* cubinet_exports() {
    return cubinet::detail::exports;
}

// Raises RuntimeError in Python, with this line and the text.
#define CUBINET_CHECK(condition, text) \
    ((condition) ? void() : ::cubinet::detail::fail(text, __FILE__ ":" CUBINET_QUOTED(__LINE__) ": "))
#define CUBINET_QUOTED(number) CUBINET_QUOTED_AS_IS(number)
#define CUBINET_QUOTED_AS_IS(number) #number

// Makes a host function callable from Python. The second form is for a template's instance, or one in a namespace.
#define CUBINET_EXPORT(function) CUBINET_EXPORT_AS(function, function)
#define CUBINET_EXPORT_AS(name, ...) \
    static const ::cubinet::detail::Exporting cubinet_exporting_##name(::cubinet::detail::describe<&__VA_ARGS__>(#name, &__VA_ARGS__))
