#include <Python.h>

// Importing it registers the operators.
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "ops", nullptr, 0};

PyMODINIT_FUNC PyInit_ops() { return PyModule_Create(&definition); }
