/* Lets Python import an extension whose sources define no module. One that they define takes the place of this. */

#ifndef Py_LIMITED_API
#include <pyconfig.h>
#ifndef Py_GIL_DISABLED
#define Py_LIMITED_API 0x03090000
#endif
#endif
#include <Python.h>

#define JOIN_EXPANDED(first, second) first##second
#define JOIN(first, second) JOIN_EXPANDED(first, second)
#define QUOTE_EXPANDED(name) #name
#define QUOTE(name) QUOTE_EXPANDED(name)

#ifdef CUBINET_TVM_FFI
/* The functions that the library exports become the module's attributes. */
static const char ON_IMPORT[] =
    "import functools as _functools, tvm_ffi as _tvm_ffi\n"
    "_library = _tvm_ffi.load_module(__file__)\n"
    "__getattr__ = _functools.partial(getattr, _library)\n";
#else
/* Loading the library has registered its operators. */
static const char ON_IMPORT[] = "import torch as _torch\n";
#endif

static int execute(PyObject* module) {
    PyObject* builtins = PyImport_ImportModule("builtins");
    if (!builtins) return -1;
    PyObject* result = PyObject_CallMethod(builtins, "exec", "sO", ON_IMPORT, PyModule_GetDict(module));
    Py_DecRef(builtins);
    if (!result) return -1;
    Py_DecRef(result);
    return 0;
}

static PyModuleDef_Slot slots[] = {
    {Py_mod_exec, __extension__(void*) execute},
#ifdef Py_GIL_DISABLED
    /* torch and tvm-ffi call kernels without the lock in any case. */
    {Py_mod_gil, Py_MOD_GIL_NOT_USED},
#endif
    {0, NULL},
};

static PyModuleDef definition = {
    PyModuleDef_HEAD_INIT, QUOTE(CUBINET_EXTENSION_NAME), NULL, 0, NULL, slots, NULL, NULL, NULL,
};

__attribute__((weak)) PyMODINIT_FUNC JOIN(PyInit_, CUBINET_EXTENSION_NAME)(void);

PyMODINIT_FUNC JOIN(PyInit_, CUBINET_EXTENSION_NAME)(void) { return PyModuleDef_Init(&definition); }
