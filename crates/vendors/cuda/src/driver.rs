//! The CUDA driver: loading it, its errors, and what it says of each card.

use std::ffi::{CStr, c_char};
use std::fmt;

use crate::sys::driver::{self as sys, *};

/// The first driver that can tell where a kernel's parameters lie, which a capture has to know.
pub const CAPTURE_NEEDS: Version = Version { major: 12, minor: 4 };

/// A version of CUDA.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[allow(missing_docs, reason = "the names are enough")]
pub struct Version {
    pub major: u32,
    pub minor: u32,
}

impl fmt::Display for Version {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}.{}", self.major, self.minor)
    }
}

/// A call of ours that the driver refused.
#[derive(Clone, Debug)]
pub struct DriverError {
    pub(crate) call: &'static str,
    pub(crate) code: CUresult,
    pub(crate) name: &'static str,
}

impl fmt::Display for DriverError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} gave {} ({})", self.call, self.name, self.code)
    }
}

impl std::error::Error for DriverError {}

/// Whether a result says that work on the GPU has faulted.
#[cfg(any(feature = "hooks", feature = "replay"))]
pub(crate) fn is_fault(code: CUresult) -> bool {
    matches!(
        code,
        CUDA_ERROR_ILLEGAL_ADDRESS
            | CUDA_ERROR_LAUNCH_TIMEOUT
            | CUDA_ERROR_ASSERT
            | CUDA_ERROR_HARDWARE_STACK_ERROR
            ..=CUDA_ERROR_LAUNCH_FAILED | CUDA_ERROR_TENSOR_MEMORY_LEAK
    )
}

pub(crate) type Result<T> = std::result::Result<T, DriverError>;

/// Calls the driver, and gives a [`Result`]. `f(_, a)` gives the output that `f` takes first, and
/// `f(a) -> _` the one that it takes last. A function that this driver lacks gives
/// `CUDA_ERROR_NOT_SUPPORTED`.
///
/// It has to stand in an `unsafe` block, whose comment vouches for the arguments.
macro_rules! cu {
    ($driver:expr, $function:ident(_ $(, $argument:expr)* $(,)?)) => {{
        let mut output = Default::default();
        $crate::driver::cu!($driver, $function(&raw mut output $(, $argument)*)).map(|()| output)
    }};
    ($driver:expr, $function:ident($($argument:expr),*) -> _) => {{
        let mut output = Default::default();
        $crate::driver::cu!($driver, $function($($argument,)* &raw mut output)).map(|()| output)
    }};
    ($driver:expr, $function:ident($($argument:expr),* $(,)?)) => {{
        let driver: &$crate::Driver = &$driver;
        let code = match driver.api.$function {
            Ok(function) => function($($argument),*),
            Err(_) => $crate::sys::driver::CUDA_ERROR_NOT_SUPPORTED,
        };
        driver.check(stringify!($function), code)
    }};
}
#[cfg(any(feature = "hooks", feature = "replay"))]
pub(crate) use cu;

/// `libcuda`, which stays loaded for the rest of the process.
pub struct Driver {
    pub(crate) api: &'static sys::Driver,
    version: Version,
}

/// What the driver says of one GPU.
#[derive(Clone, Debug)]
#[allow(missing_docs, reason = "the names are enough")]
pub struct Card {
    pub name: String,
    pub architecture: String,
    pub uuid: String,
    pub pci_address: String,
    pub memory_bytes: u64,
}

impl Driver {
    /// Where one of its functions lies, if it has that.
    #[cfg(feature = "hooks")]
    pub(crate) fn address_of(&self, name: &CStr) -> Option<usize> {
        // SAFETY: this is the library that is loaded already, and the symbol is not called or read.
        unsafe {
            let library = libloading::Library::new("libcuda.so.1").ok()?;
            library.get::<usize>(name.to_bytes_with_nul()).ok().map(|symbol| *symbol)
        }
    }

    /// Finds the driver, without initialising it. The error says what to do.
    pub fn load() -> std::result::Result<Driver, String> {
        // SAFETY: this is the name of NVIDIA's driver library, whose functions have the declared types.
        let api = unsafe { sys::Driver::new("libcuda.so.1") }.map_err(|_| {
            "this machine has no NVIDIA driver (libcuda.so.1 cannot be loaded); use a machine with an \
             NVIDIA GPU, or pass the GPU into the container"
        })?;
        let mut driver = Driver { api: Box::leak(Box::new(api)), version: Version { major: 0, minor: 0 } };
        // SAFETY: the only argument is the output.
        let number = unsafe { cu!(driver, cuDriverGetVersion(_)) }
            .map_err(|error| format!("the NVIDIA driver does not answer: {error}; reinstall it"))?;
        driver.version = Version { major: number as u32 / 1000, minor: number as u32 % 1000 / 10 };
        if driver.version.major < 12 {
            return Err(format!(
                "the NVIDIA driver is for CUDA {}; upgrade it to 12.0 or later",
                driver.version
            ));
        }
        Ok(driver)
    }

    /// The newest CUDA that it supports.
    pub fn version(&self) -> Version {
        self.version
    }

    /// Initialises it. The error says what to do.
    pub fn initialise(&self) -> std::result::Result<(), String> {
        // SAFETY: no pointers are passed.
        unsafe { cu!(self, cuInit(0)) }.map_err(|error| {
            format!("no NVIDIA GPU can be used here: {error}; check nvidia-smi and CUDA_VISIBLE_DEVICES")
        })
    }

    /// The GPUs that this process can see, by ordinal.
    pub fn cards(&self) -> Result<Vec<Card>> {
        // SAFETY: the only argument is the output.
        let count = unsafe { cu!(self, cuDeviceGetCount(_)) }?;
        (0..count).map(|device| self.card(device)).collect()
    }

    /// Whether `cuInit` has succeeded in this process.
    pub fn has_started(&self) -> bool {
        // SAFETY: the only argument is the output.
        unsafe { cu!(self, cuDeviceGetCount(_)) }.is_ok()
    }

    fn card(&self, device: CUdevice) -> Result<Card> {
        let (mut name, mut pci_address) = ([0u8; 256], [0u8; 32]);
        // SAFETY: each buffer is passed with its length.
        let (uuid, memory_bytes) = unsafe {
            cu!(self, cuDeviceGetName(name.as_mut_ptr().cast(), name.len() as i32, device))?;
            cu!(
                self,
                cuDeviceGetPCIBusId(pci_address.as_mut_ptr().cast(), pci_address.len() as i32, device)
            )?;
            (cu!(self, cuDeviceGetUuid_v2(_, device))?, cu!(self, cuDeviceTotalMem_v2(_, device))?)
        };
        let text =
            |bytes| CStr::from_bytes_until_nul(bytes).unwrap_or_default().to_string_lossy().into_owned();
        let hex = format!("{:032x}", u128::from_be_bytes(uuid.bytes.map(|byte| byte as u8)));
        Ok(Card {
            name: text(&name),
            architecture: format!(
                "sm_{}{}",
                self.attribute(device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR),
                self.attribute(device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)
            ),
            uuid: ["GPU", &hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..]].join("-"),
            pci_address: text(&pci_address),
            memory_bytes: memory_bytes as u64,
        })
    }

    /// A GPU's attribute, or 0 if the driver does not know it.
    pub(crate) fn attribute(&self, device: CUdevice, attribute: CUdevice_attribute) -> u32 {
        // SAFETY: the only pointer is the output.
        unsafe { cu!(self, cuDeviceGetAttribute(_, attribute, device)) }.unwrap_or(0) as u32
    }

    /// Whether `from` can map the memory of `to`.
    #[cfg(any(feature = "hooks", feature = "replay"))]
    pub(crate) fn can_access(&self, from: CUdevice, to: CUdevice) -> bool {
        // SAFETY: the only pointer is the output.
        from == to || unsafe { cu!(self, cuDeviceCanAccessPeer(_, from, to)) }.is_ok_and(|can| can != 0)
    }

    #[inline]
    pub(crate) fn check(&self, call: &'static str, code: CUresult) -> Result<()> {
        if code == CUDA_SUCCESS {
            Ok(())
        } else {
            Err(DriverError { call, code, name: self.error_name(code) })
        }
    }

    #[cold]
    pub(crate) fn error_name(&self, code: CUresult) -> &'static str {
        let mut name = std::ptr::null();
        // SAFETY: the driver writes null or the address of a static string, and is never unloaded.
        let name = unsafe {
            self.api.cuGetErrorName.as_ref().map(|function| function(code, &raw mut name)).ok();
            c_bytes(name)
        };
        str::from_utf8(name).ok().filter(|name| !name.is_empty()).unwrap_or("an unknown error")
    }
}

/// The bytes of a C string, of which a null one has none.
///
/// # Safety
/// `text` is null, or a string that ends in a zero byte and lasts for `'a`.
pub(crate) unsafe fn c_bytes<'a>(text: *const c_char) -> &'a [u8] {
    // SAFETY: `text` is not null where it is read, so it ends in a zero byte and lasts for `'a`.
    if text.is_null() { &[] } else { unsafe { CStr::from_ptr(text) }.to_bytes() }
}

/// The location of a GPU's own memory.
#[cfg(feature = "replay")]
pub(crate) fn device_location(id: CUdevice) -> CUmemLocation {
    CUmemLocation {
        type_: CU_MEM_LOCATION_TYPE_DEVICE,
        __bindgen_anon_1: CUmemLocation_st__bindgen_ty_1 { id },
    }
}
