//! Builds a kernel of ours for whatever GPU there is.

use std::ffi::CString;

use crate::api::{HIP_LIBRARY, Hiprtc, checked, output};
use crate::library::Library;

/// The compiler that goes with the HIP that is loaded.
fn compiler() -> Option<Hiprtc> {
    let hip = Library::loaded(HIP_LIBRARY)?;
    let beside = CString::new(hip.path.to_str().ok()?.replace(HIP_LIBRARY, "libhiprtc")).ok()?;
    let apart = || {
        [&*beside, c"libhiprtc.so"].into_iter().find_map(|path| Library::open(path, libc::RTLD_LOCAL).ok())
    };
    if hip.symbol(c"hiprtcCreateProgram").is_some() { Some(hip) } else { apart() }.map(Hiprtc::of)
}

/// Compiles for the thread's current GPU.
pub fn compile(source: &str) -> Result<Vec<u8>, String> {
    let compiler = compiler().ok_or("hiprtc was not found")?;
    let source = CString::new(source).unwrap_or_default();
    // SAFETY: the strings are C strings, there are no headers or options, and the code has the size that it is said to.
    let built = || unsafe {
        let program =
            output(|out| compiler.hiprtcCreateProgram(out, source.as_ptr(), c"scan.hip".as_ptr(), 0, 0, 0))?;
        checked(compiler.hiprtcCompileProgram(program, 0, 0))?;
        let mut code = vec![0; output(|out| compiler.hiprtcGetCodeSize(program, out))?];
        checked(compiler.hiprtcGetCode(program, code.as_mut_ptr())).map(|()| code)
    };
    built().map_err(|status| {
        format!("hiprtc would not build gpureel's own kernel ({status}); check that all of ROCm is installed")
    })
}
