// A Python extension whose functions crash or hang. Each does so while it holds the GIL.
#include <Python.h>

#include <stdexcept>
#include <thread>

extern "C" {
void write_through_null(volatile int *pointer) { *pointer = 1; }
void spin_for_ever() { for (volatile int busy = 1; busy;); }
void reject_layout() { throw std::runtime_error("unknown layout"); }
int descend(int depth) { volatile char tile[256] = {}; return depth < 0 ? 0 : descend(depth + 1) + tile[0]; }
}

static PyObject *segfault(PyObject *, PyObject *) { write_through_null(nullptr); Py_RETURN_NONE; }
static PyObject *segfault_in_thread(PyObject *, PyObject *) { std::thread(write_through_null, nullptr).join(); Py_RETURN_NONE; }
static PyObject *hang(PyObject *, PyObject *) { spin_for_ever(); Py_RETURN_NONE; }
static PyObject *throw_(PyObject *, PyObject *) { reject_layout(); Py_RETURN_NONE; }
static PyObject *overflow(PyObject *, PyObject *) { return PyLong_FromLong(descend(0)); }

static PyMethodDef functions[] = {
    {"segfault", segfault, METH_NOARGS, nullptr},
    {"segfault_in_thread", segfault_in_thread, METH_NOARGS, nullptr},
    {"hang", hang, METH_NOARGS, nullptr},
    {"throw", throw_, METH_NOARGS, nullptr},
    {"overflow", overflow, METH_NOARGS, nullptr},
    {nullptr, nullptr, 0, nullptr},
};
static PyModuleDef module = {PyModuleDef_HEAD_INIT, "faulty", nullptr, -1, functions};

PyMODINIT_FUNC PyInit_faulty() { return PyModule_Create(&module); }
