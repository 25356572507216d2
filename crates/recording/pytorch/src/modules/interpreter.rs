//! The part of CPython's interface that reads a tree of modules. None of it runs any Python.

use std::ffi::{CStr, c_char, c_int};

use gpureel_session::linkage::{as_function, global_symbol};
use gpureel_session::{Python, PythonFrame};

/// Where an object has its type, a type its name, and a weak reference its object.
const TYPE: usize = 8;
const TYPE_NAME: usize = 24;
const REFERENT: usize = 16;

/// The address of a live Python object.
#[repr(transparent)]
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Object(usize);

const NULL: Object = Object(0);

impl Object {
    /// # Safety
    /// It has a word at this offset.
    unsafe fn word(self, offset: usize) -> usize {
        // SAFETY: the caller vouches for it. Another thread may be writing it, in one piece.
        unsafe { ((self.0 + offset) as *const usize).read_volatile() }
    }

    fn or_none(self) -> Option<Object> {
        (self != NULL).then_some(self)
    }
}

/// One that we own.
pub struct WeakReference(Object);

impl WeakReference {
    #[inline]
    pub fn is_to(&self, object: Object) -> bool {
        // SAFETY: we own the reference. The interpreter clears it before it frees its object.
        unsafe { self.0.word(REFERENT) == object.0 }
    }
}

macro_rules! functions {
    ($($field:ident = $symbol:literal: fn($($parameter:ty),*) $(-> $result:ty)?;)*) => {
        struct Functions {
            $($field: unsafe extern "C" fn($($parameter),*) $(-> $result)?,)*
        }

        impl Functions {
            fn find() -> Option<Functions> {
                // SAFETY: each has the type that CPython's headers give it, from 3.10 on.
                Some(unsafe { Functions { $($field: as_function(global_symbol($symbol)?),)* } })
            }
        }
    };
}

functions! {
    is_initialised = c"Py_IsInitialized": fn() -> c_int;
    take_lock = c"PyGILState_Ensure": fn() -> c_int;
    release_lock = c"PyGILState_Release": fn(c_int);
    disable_collector = c"PyGC_Disable": fn() -> c_int;
    enable_collector = c"PyGC_Enable": fn() -> c_int;
    take_error = c"PyErr_Fetch": fn(*mut Object, *mut Object, *mut Object);
    restore_error = c"PyErr_Restore": fn(Object, Object, Object);
    release = c"Py_DecRef": fn(Object);
    retain = c"Py_IncRef": fn(Object);
    imported_modules = c"PyImport_GetModuleDict": fn() -> Object;
    attributes = c"PyObject_GenericGetDict": fn(Object, usize) -> Object;
    item = c"PyDict_GetItemString": fn(Object, *const c_char) -> Object;
    next_item = c"PyDict_Next": fn(Object, *mut isize, *mut Object, *mut Object) -> c_int;
    intern = c"PyUnicode_InternFromString": fn(*const c_char) -> Object;
    utf8 = c"PyUnicode_AsUTF8": fn(Object) -> *const c_char;
    is_subtype = c"PyType_IsSubtype": fn(Object, Object) -> c_int;
    weak_reference = c"PyWeakref_NewRef": fn(Object, Object) -> Object;
}

/// An interpreter that has imported `torch.nn`.
pub struct Interpreter {
    functions: Functions,
    /// `torch.nn.Module`. This and the names are never released.
    module_class: Object,
    /// The names of the methods through which a module is called. A function's name is interned, so addresses can be compared.
    method_names: [Object; 2],
}

/// The interpreter's lock. While it is held no garbage is collected, since that could free tensors and call the GPU.
pub struct Locked<'a> {
    interpreter: &'a Interpreter,
    state: c_int,
    was_collecting: bool,
    /// The program's pending exception. Any of ours is dropped when this is put back.
    error: [Object; 3],
}

impl Interpreter {
    #[cold]
    pub fn find() -> Option<Interpreter> {
        let unready =
            Interpreter { functions: Functions::find()?, module_class: NULL, method_names: [NULL; 2] };
        let locked = unready.lock()?;
        let functions = &unready.functions;
        // SAFETY: the lock is held, and each object is checked for null before it is used.
        let (module_class, method_names) = unsafe {
            let python_module =
                (functions.item)((functions.imported_modules)(), c"torch.nn.modules.module".as_ptr());
            let class = locked.attribute(python_module.or_none()?, c"Module")?;
            (functions.retain)(class);
            (class, [c"_wrapped_call_impl", c"forward"].map(|name| (functions.intern)(name.as_ptr())))
        };
        drop(locked);
        Some(Interpreter { module_class, method_names, ..unready })
    }

    /// `None` if the interpreter is ending.
    pub fn lock(&self) -> Option<Locked<'_>> {
        let functions = &self.functions;
        let mut error = [NULL; 3];
        // SAFETY: any thread may take the lock of an interpreter that is running, and the rest is called with it held.
        unsafe {
            if (functions.is_initialised)() == 0 {
                return None;
            }
            let state = (functions.take_lock)();
            let [kind, value, traceback] = &mut error;
            (functions.take_error)(kind, value, traceback);
            Some(Locked {
                interpreter: self,
                state,
                was_collecting: (functions.disable_collector)() != 0,
                error,
            })
        }
    }

    /// The module that a frame calls, if it is such a frame. This needs no lock.
    ///
    /// # Safety
    /// This thread has run no Python since it found the frame.
    #[inline]
    pub unsafe fn module_of(&self, python: &Python, frame: &PythonFrame) -> Option<Object> {
        // SAFETY: the caller vouches for the frame.
        if !self.method_names.contains(&Object(unsafe { python.function_name(frame) })) {
            return None;
        }
        // SAFETY: the caller vouches for the frame, which keeps its arguments alive.
        unsafe { python.first_argument(frame) }.map(Object).filter(|&object| self.is_module(object))
    }

    fn is_module(&self, object: Object) -> bool {
        // SAFETY: a live object keeps its type alive, and this only reads that type's bases.
        unsafe { (self.functions.is_subtype)(Object(object.word(TYPE)), self.module_class) != 0 }
    }
}

impl Locked<'_> {
    /// An entry of an object's own `__dict__`, which keeps it alive.
    fn attribute(&self, object: Object, name: &CStr) -> Option<Object> {
        let functions = &self.interpreter.functions;
        // SAFETY: the lock is held and the object is live. It holds the dictionary too, so ours is not the last reference.
        unsafe {
            let attributes = (functions.attributes)(object, 0).or_none()?;
            let found = (functions.item)(attributes, name.as_ptr());
            (functions.release)(attributes);
            found.or_none()
        }
    }

    /// A module's submodules, with their names.
    pub fn children(&self, module: Object) -> Vec<(String, Object)> {
        let functions = &self.interpreter.functions;
        let mut children = Vec::new();
        let Some(table) = self.attribute(module, c"_modules") else { return children };
        let (mut place, mut key, mut child) = (0, NULL, NULL);
        // SAFETY: the lock is held. Anything but a dictionary has no items, and anything but a string no text.
        unsafe {
            while (functions.next_item)(table, &raw mut place, &raw mut key, &raw mut child) != 0 {
                let name = (functions.utf8)(key);
                if !name.is_null() && self.interpreter.is_module(child) {
                    children.push((CStr::from_ptr(name).to_string_lossy().into(), child));
                }
            }
        }
        children
    }

    pub fn class_name(&self, object: Object) -> String {
        // SAFETY: a live object has a type, and that has its name as a C string.
        unsafe { CStr::from_ptr(Object(object.word(TYPE)).word(TYPE_NAME) as *const c_char) }
            .to_string_lossy()
            .into()
    }

    pub fn weak_reference(&self, object: Object) -> Option<WeakReference> {
        // SAFETY: the lock is held, and the object is live.
        unsafe { (self.interpreter.functions.weak_reference)(object, NULL) }.or_none().map(WeakReference)
    }

    pub fn release(&self, reference: WeakReference) {
        // SAFETY: the lock is held, and the reference was ours.
        unsafe { (self.interpreter.functions.release)(reference.0) };
    }
}

impl Drop for Locked<'_> {
    fn drop(&mut self) {
        let functions = &self.interpreter.functions;
        let [kind, value, traceback] = self.error;
        // SAFETY: the lock is held until the last call, which takes what gave it.
        unsafe {
            (functions.restore_error)(kind, value, traceback);
            if self.was_collecting {
                (functions.enable_collector)();
            }
            (functions.release_lock)(self.state);
        }
    }
}
