//! Hardware counters, through CUPTI's range profiler. It runs a kernel once for each pass that the metrics need,
//! and puts memory back in between.
//!
//! Each pointer in a call's parameters is to a buffer of the size beside it, or is a handle that CUPTI gave. That is
//! why the calls here are sound.

use std::ffi::{CString, c_char};
use std::mem::offset_of;
use std::ptr::null_mut;

use libloading::os::unix::{Library, RTLD_GLOBAL, RTLD_NOW};

use crate::sys::cupti::*;
use crate::sys::driver::CUcontext;
use crate::sys::profiler::*;
use crate::{Cupti, Version};

/// Time, instructions, compute and memory throughput, and occupancy.
pub const USUAL_METRICS: [&str; 7] = [
    "gpu__time_duration.sum",
    "smsp__inst_executed.sum",
    "sm__throughput.avg.pct_of_peak_sustained_elapsed",
    "gpu__compute_memory_throughput.avg.pct_of_peak_sustained_elapsed",
    "gpu__dram_throughput.avg.pct_of_peak_sustained_elapsed",
    "dram__bytes.sum",
    "sm__warps_active.avg.pct_of_peak_sustained_active",
];

const NEEDS: Version = Version { major: 12, minor: 6 };

type Result<T = ()> = std::result::Result<T, String>;

/// Calls CUPTI, and gives the parameters back. Their size is stated up to the field that was last in CUDA 12.6.
macro_rules! call {
    ($api:expr, $function:ident, $type:ident to $last:ident { $($field:ident: $value:expr),* $(,)? }) => {{
        let mut parameters = $type { $($field: $value,)* ..Default::default() };
        parameters.structSize = offset_of!($type, $last) + size_of_val(&parameters.$last);
        // SAFETY: see the module's comment.
        let code = $api.profiler.$function.as_ref().map_or(CUPTI_ERROR_NOT_SUPPORTED, |function| unsafe { function(&raw mut parameters) });
        $api.check(stringify!($function), code).map(|()| parameters)
    }};
}

struct Api {
    cupti: Cupti,
    profiler: Profiler,
}

/// Some metrics, made ready for one chip.
struct Configuration {
    host: *mut CUpti_Profiler_Host_Object,
    names: Vec<CString>,
    image: Vec<u8>,
}

/// A GPU's counters.
pub struct Counters {
    api: Api,
    configuration: Configuration,
    profiler: *mut CUpti_RangeProfiler_Object,
    data: Vec<u8>,
}

impl Configuration {
    fn names(&self) -> Vec<*const c_char> {
        self.names.iter().map(|name| name.as_ptr()).collect()
    }
}

impl Api {
    fn new(cupti: Cupti) -> Result<Api> {
        if cupti.version() < NEEDS {
            return Err(format!(
                "counters need the CUPTI of CUDA {NEEDS} or later, and {} is older",
                cupti.path().display()
            ));
        }
        // SAFETY: these are CUPTI, whose functions have the declared types, and the libraries that come with it.
        unsafe {
            // It looks for them by name alone.
            for name in ["libnvperf_host.so", "libnvperf_target.so"] {
                let open = |path: &std::path::Path| Library::open(Some(path), RTLD_NOW | RTLD_GLOBAL);
                let found = open(&cupti.path().with_file_name(name)).or_else(|_| open(name.as_ref()));
                // A later CUPTI may do without the second.
                if found.is_err() && name.contains("host") {
                    return Err(format!(
                        "counters need {name}, which is not beside {}",
                        cupti.path().display()
                    ));
                }
                std::mem::forget(found);
            }
            Ok(Api { profiler: Profiler::new(cupti.path()).map_err(|error| error.to_string())?, cupti })
        }
    }

    fn check(&self, call: &str, code: CUptiResult) -> Result {
        match code {
            CUPTI_ERROR_INSUFFICIENT_PRIVILEGES => {
                Err("this user may not read the GPU's counters; run as root (in a container, \
                with CAP_SYS_ADMIN), or load the driver with NVreg_RestrictProfilingToAdminUsers=0"
                    .into())
            }
            CUPTI_ERROR_HARDWARE_BUSY => {
                Err("another tool has the GPU's counters; stop it, or pause DCGM's profiling".into())
            }
            _ => self.cupti.check(call, code),
        }
    }

    /// `available` may be empty for a chip that this CUPTI knows.
    fn configure(&self, chip: *const c_char, available: &[u8], metrics: &[String]) -> Result<Configuration> {
        let host = call!(self, cuptiProfilerHostInitialize, CUpti_Profiler_Host_Initialize_Params to pHostObject {
            profilerType: CUPTI_PROFILER_TYPE_RANGE_PROFILER,
            pChipName: chip,
            pCounterAvailabilityImage: if available.is_empty() { std::ptr::null() } else { available.as_ptr() },
        })?
        .pHostObject;
        let names = Vec::from_iter(metrics.iter().map(|metric| CString::new(&**metric).unwrap_or_default()));
        for (name, metric) in names.iter().zip(metrics) {
            call!(self, cuptiProfilerHostConfigAddMetrics, CUpti_Profiler_Host_ConfigAddMetrics_Params to numMetrics {
                pHostObject: host, ppMetricNames: &mut name.as_ptr(), numMetrics: 1,
            })
            .map_err(|_| format!("this GPU has no metric {metric}; give a whole name from `ncu --query-metrics-mode all`"))?;
        }
        let size = call!(self, cuptiProfilerHostGetConfigImageSize, CUpti_Profiler_Host_GetConfigImageSize_Params to configImageSize {
            pHostObject: host,
        })?;
        let mut image = vec![0; size.configImageSize];
        call!(self, cuptiProfilerHostGetConfigImage, CUpti_Profiler_Host_GetConfigImage_Params to pConfigImage {
            pHostObject: host, configImageSize: image.len(), pConfigImage: image.as_mut_ptr(),
        })?;
        Ok(Configuration { host, names, image })
    }
}

impl Counters {
    /// The context is current, and of that GPU.
    pub fn new(driver: Version, context: CUcontext, gpu: usize, metrics: &[String]) -> Result<Counters> {
        let api = Api::new(Cupti::find(driver)?)?;
        call!(api, cuptiProfilerInitialize, CUpti_Profiler_Initialize_Params to pPriv {})?;
        let chip = call!(api, cuptiDeviceGetChipName, CUpti_Device_GetChipName_Params to pChipName { deviceIndex: gpu })?;
        let availability = |image, bytes| {
            call!(api, cuptiProfilerGetCounterAvailability, CUpti_Profiler_GetCounterAvailability_Params to pCounterAvailabilityImage {
                ctx: context, counterAvailabilityImageSize: bytes, pCounterAvailabilityImage: image,
            })
        };
        let mut available = vec![0; availability(null_mut(), 0)?.counterAvailabilityImageSize];
        availability(available.as_mut_ptr(), available.len())?;
        let configuration = api.configure(chip.pChipName, &available, metrics)?;

        let profiler = call!(api, cuptiRangeProfilerEnable, CUpti_RangeProfiler_Enable_Params to pRangeProfilerObject { ctx: context })?
            .pRangeProfilerObject;
        let mut names = configuration.names();
        let size = call!(api, cuptiRangeProfilerGetCounterDataSize, CUpti_RangeProfiler_GetCounterDataSize_Params to counterDataSize {
            pRangeProfilerObject: profiler, pMetricNames: names.as_mut_ptr(), numMetrics: names.len(),
            maxNumOfRanges: 1, maxNumRangeTreeNodes: 1,
        })?;
        Ok(Counters { api, configuration, profiler, data: vec![0; size.counterDataSize] })
    }

    /// Counts over the next kernel.
    pub fn start(&mut self) -> Result {
        let Counters { api, configuration: Configuration { image, .. }, profiler, data } = self;
        call!(api, cuptiRangeProfilerCounterDataImageInitialize, CUpti_RangeProfiler_CounterDataImage_Initialize_Params to pCounterData {
            pRangeProfilerObject: *profiler, counterDataSize: data.len(), pCounterData: data.as_mut_ptr(),
        })?;
        call!(api, cuptiRangeProfilerSetConfig, CUpti_RangeProfiler_SetConfig_Params to targetNestingLevel {
            pRangeProfilerObject: *profiler, configSize: image.len(), pConfig: image.as_ptr(),
            counterDataImageSize: data.len(), pCounterDataImage: data.as_mut_ptr(),
            range: CUPTI_AutoRange, replayMode: CUPTI_KernelReplay,
            maxRangesPerPass: 1, numNestingLevels: 1, minNestingLevel: 1, targetNestingLevel: 1,
        })?;
        call!(api, cuptiRangeProfilerStart, CUpti_RangeProfiler_Start_Params to pRangeProfilerObject { pRangeProfilerObject: *profiler })
            .map(drop)
    }

    /// Gives each metric's value over that kernel.
    pub fn stop(&mut self) -> Result<Vec<f64>> {
        let Counters { api, configuration, profiler, data } = self;
        call!(api, cuptiRangeProfilerStop, CUpti_RangeProfiler_Stop_Params to isAllPassSubmitted { pRangeProfilerObject: *profiler })?;
        call!(api, cuptiRangeProfilerDecodeData, CUpti_RangeProfiler_DecodeData_Params to numOfRangeDropped {
            pRangeProfilerObject: *profiler,
        })?;
        let mut names = configuration.names();
        let mut values = vec![0.0; configuration.names.len()];
        call!(api, cuptiProfilerHostEvaluateToGpuValues, CUpti_Profiler_Host_EvaluateToGpuValues_Params to pMetricValues {
            pHostObject: configuration.host, pCounterDataImage: data.as_ptr(), counterDataImageSize: data.len(),
            ppMetricNames: names.as_mut_ptr(), numMetrics: names.len(), pMetricValues: values.as_mut_ptr(),
        })?;
        Ok(values)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// CUPTI's host side needs no GPU.
    #[gpureel_test_needs::needs(nvidia_packages)]
    #[test]
    fn cupti_knows_the_usual_metrics_on_each_chip_and_a_mistake_is_named() {
        let root = gpureel_test_support::nvidia_packages();
        let path = std::path::Path::new(&root).join("cupti-13.0.85/nvidia/cu13/lib/libcupti.so.13");
        let api = Api::new(Cupti::load(&path, Version { major: 13, minor: 0 }).unwrap()).unwrap();
        for chip in [c"TU104", c"GA100", c"AD102", c"GH100", c"GB100", c"GB202"] {
            let configured = api.configure(chip.as_ptr(), &[], &USUAL_METRICS.map(String::from));
            assert_eq!(configured.map(|configuration| configuration.image.is_empty()), Ok(false), "{chip:?}");
        }
        let mistaken =
            api.configure(c"GH100".as_ptr(), &[], &[USUAL_METRICS[0], "sm__no.sum"].map(String::from));
        assert!(mistaken.is_err_and(|why| why.contains("no metric sm__no.sum")));
        assert!(
            api.check("any", CUPTI_ERROR_INSUFFICIENT_PRIVILEGES)
                .is_err_and(|why| why.contains("run as root"))
        );
    }
}
