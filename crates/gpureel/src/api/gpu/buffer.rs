//! Device memory, as it is just after a launch.

use anyhow::{Context, bail};
use gpureel_analysis::TensorPlace;
use gpureel_runner::{BufferRead, BufferRequest, ReplayJob};

use crate::api::error::{Unavailable, classify};
use crate::api::files::TraceFile;
use crate::api::{Element, Error, ErrorKind, ReplayOptions, Result, Trace};

/// What device memory holds, with its type and shape as far as the capture knows them.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Array {
    /// The type of the tensor that it was read from.
    pub element: Option<Element>,
    /// That tensor's shape, if it was read from its start. The bytes are then in row-major order.
    pub shape: Option<Vec<u64>>,
    /// The values.
    pub bytes: Vec<u8>,
}

impl Array {
    /// Its type as NumPy writes it, such as `<f4`, and its bytes in that type. What NumPy lacks is widened to `f32`, and
    /// memory of no known type is taken for that.
    #[doc(hidden)]
    pub fn for_numpy(self) -> (String, Vec<u8>) {
        let element = self.element.unwrap_or(Element::F32);
        let (descriptor, is_widened) = super::npy::descriptor(element);
        (descriptor, if is_widened { super::npy::widened(element, &self.bytes) } else { self.bytes })
    }

    /// Takes memory that was read from a place to the end of its tensor.
    pub(crate) fn of(bytes: Vec<u8>, place: Option<&TensorPlace>) -> Array {
        let element = place.and_then(|place| place.tensor.dtype);
        let whole =
            place.filter(|place| place.offset == 0 && place.tensor.used_bytes() == Some(bytes.len() as u64));
        let Some(tensor) = whole.map(|place| &place.tensor) else {
            return Array { element, shape: None, bytes };
        };
        let shape = tensor.shape.clone();
        if tensor.strides.is_none() {
            return Array { element, shape, bytes };
        }
        match tensor.to_row_major(&bytes) {
            Some(bytes) => Array { element, shape, bytes },
            None => Array { element, shape: None, bytes },
        }
    }
}

impl Trace {
    /// Reads device memory as it is just after a launch. **This runs the GPU code in the file.**
    ///
    /// `name` is `argN` for the launch's Nth pointer, a variable's or a tensor's name, or an address such as
    /// `0x7f00a000`. Without a number of `bytes`, it reads to the end of the tensor there, or else of the allocation.
    pub fn buffer(
        &self,
        launch: u64,
        name: &str,
        bytes: Option<u64>,
        options: &ReplayOptions,
    ) -> Result<Vec<u8>> {
        self.read_memory(launch, name, bytes, options).map(|(bytes, _)| bytes)
    }

    /// Like [`Trace::buffer`], with the type and shape of the tensor there. **This runs the GPU code in the file.**
    pub fn array(&self, launch: u64, name: &str, options: &ReplayOptions) -> Result<Array> {
        self.read_memory(launch, name, None, options).map(|(bytes, place)| Array::of(bytes, place.as_deref()))
    }

    fn read_memory(
        &self,
        launch: u64,
        name: &str,
        bytes: Option<u64>,
        options: &ReplayOptions,
    ) -> Result<Memory> {
        let usage = |why: String| Err(Error::new(ErrorKind::Usage, why));
        if launch == 0 {
            return usage("launches are numbered from 1".into());
        }
        if name.is_empty() || name.contains(char::is_whitespace) {
            return usage(format!("{name:?} is no buffer; give argN, a variable's name or an address"));
        }
        let request = BufferRequest { launch, name: name.into(), bytes };
        self.reopen()?.read_buffer(request, &options.for_this_process()).map_err(classify)
    }
}

/// Some bytes, and the tensor that they begin in.
type Memory = (Vec<u8>, Option<Box<TensorPlace>>);

impl TraceFile {
    fn read_buffer(&self, request: BufferRequest, options: &ReplayOptions) -> anyhow::Result<Memory> {
        let launch = request.launch;
        let replay_and_read = || {
            let plans = gpureel_runner::plans(&self.reel, options.pid)?;
            let job = ReplayJob::new(&self.reel, gpureel_runner::only_plan(&plans)?)?;
            anyhow::Ok(self.runner(options.sim)?.read_buffer(job, request)?)
        };
        match replay_and_read().with_context(|| format!("cannot replay {}", self.path.display()))? {
            BufferRead::Bytes(bytes, place) => Ok((bytes, place)),
            BufferRead::LaunchNotReached(report) if report.fault.is_some() => {
                Err(Unavailable(gpureel_reports::replay::verdict(&report)).into())
            }
            BufferRead::LaunchNotReached(_) => bail!("{} has no launch {launch}", self.path.display()),
        }
    }
}
