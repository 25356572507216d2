//! What the nodes of CUDA's graphs do.

use std::ptr::null_mut;

use gpureel_capture::{Graph, GraphReader, KernelStep, PassedArguments, Raw, Request, Step};

use super::{Outcome, Tracer};
use crate::attributes;
use crate::calls::request::NodeChange;
use crate::calls::shapes;
use crate::driver::cu;
use crate::sys::driver::*;

const CONDITIONAL: &str = "a conditional node, whose course the GPU decides (JAX makes none with \
                           XLA_FLAGS=--xla_gpu_enable_command_buffer=-CONDITIONAL)";

/// The launch attributes of a kernel's node that a replay has to keep, or else to refuse. The others change speed alone.
const NODE_ATTRIBUTES: [CUlaunchAttributeID; 7] = [
    CU_LAUNCH_ATTRIBUTE_COOPERATIVE,
    CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION,
    CU_LAUNCH_ATTRIBUTE_CLUSTER_SCHEDULING_POLICY_PREFERENCE,
    CU_LAUNCH_ATTRIBUTE_PREFERRED_CLUSTER_DIMENSION,
    CU_LAUNCH_ATTRIBUTE_DEVICE_UPDATABLE_KERNEL_NODE,
    CU_LAUNCH_ATTRIBUTE_PORTABLE_CLUSTER_SIZE_MODE,
    CU_LAUNCH_ATTRIBUTE_SHARED_MEMORY_MODE,
];

pub struct Nodes<'t> {
    pub(super) tracer: &'t Tracer,
    /// The current context, which is that of a kernel that names none.
    pub context: Raw,
}

/// # Safety
/// The driver has accepted or given it.
unsafe fn copy_step(copy: *const CUDA_MEMCPY3D) -> Step {
    // SAFETY: the structure is one that the driver has read or written.
    match unsafe { shapes::copy_3d(copy, None) } {
        Request::Copy(copy) => Step::Copy(copy),
        _ => Step::Unsupported("a copy to or from an array that was not followed".into()),
    }
}

impl Nodes<'_> {
    /// # Safety
    /// The call has just succeeded.
    pub unsafe fn change(&self, executable: CUgraphExec, node: CUgraphNode, change: NodeChange) -> Outcome {
        let graphs = &self.tracer.capture.graphs;
        // SAFETY: the call has read each structure. A later version of one begins as the earlier does.
        let step = unsafe {
            match change {
                NodeChange::Enable(on) => {
                    return graphs.change(executable as Raw, |graph| graph.set_enabled(node as Raw, on));
                }
                NodeChange::Kernel { node: kernel, has_kernel: true } => self.kernel_step(node, &*kernel)?,
                NodeChange::Kernel { node: first_version, has_kernel: false } => {
                    let mut kernel = CUDA_KERNEL_NODE_PARAMS::default();
                    (&raw mut kernel)
                        .cast::<CUDA_KERNEL_NODE_PARAMS_v1>()
                        .write(first_version.cast::<CUDA_KERNEL_NODE_PARAMS_v1>().read());
                    self.kernel_step(node, &kernel)?
                }
                NodeChange::Copy(copy) => copy_step(copy),
                NodeChange::Fill(fill) => Step::Fill(shapes::fill_node(&*fill)),
                NodeChange::Child(child) => Step::Child(Graph::read(self, child as Raw)?),
                NodeChange::Record(event) => Step::RecordEvent(event as Raw),
                NodeChange::Wait(event) => Step::WaitForEvent(event as Raw),
                NodeChange::Any(any) => {
                    let parameters = &(*any).__bindgen_anon_1;
                    let change = match (*any).type_ {
                        CU_GRAPH_NODE_TYPE_KERNEL => NodeChange::Kernel {
                            node: (&raw const parameters.kernel).cast(),
                            has_kernel: true,
                        },
                        CU_GRAPH_NODE_TYPE_MEMCPY => {
                            NodeChange::Copy(&raw const parameters.memcpy.copyParams)
                        }
                        CU_GRAPH_NODE_TYPE_MEMSET => NodeChange::Fill((&raw const parameters.memset).cast()),
                        CU_GRAPH_NODE_TYPE_GRAPH => NodeChange::Child(parameters.graph.graph),
                        CU_GRAPH_NODE_TYPE_EVENT_RECORD => NodeChange::Record(parameters.eventRecord.event),
                        CU_GRAPH_NODE_TYPE_WAIT_EVENT => NodeChange::Wait(parameters.eventWait.event),
                        // A host node is the same whatever it calls, and the others are refused at their launch.
                        _ => return Ok(()),
                    };
                    return self.change(executable, node, change);
                }
            }
        };
        graphs.change(executable as Raw, |graph| graph.set_step(node as Raw, step))
    }

    /// # Safety
    /// `node` is a live kernel node, and the driver has accepted or given the parameters.
    unsafe fn kernel_step(&self, node: CUgraphNode, parameters: &CUDA_KERNEL_NODE_PARAMS) -> Outcome<Step> {
        let Tracer { driver, capture, .. } = self.tracer;
        // SAFETY: the node and the kernel are live, and the arguments are that kernel's. Any bits will do for the members of an attribute's value.
        unsafe {
            let raw = if parameters.func.is_null() { parameters.kern.cast() } else { parameters.func };
            let context = match self.tracer.context_of_function(raw)? {
                Some(own) => own,
                None => capture.contexts.find(if parameters.ctx.is_null() {
                    self.context
                } else {
                    parameters.ctx as Raw
                })?,
            };
            let symbol = capture
                .runtime
                .within(context, || cu!(driver, cuFuncGetName(_, self.tracer.as_function(raw)?)))?;
            let function = self.tracer.function(context, raw, symbol);
            let code = function.code.ok_or("has a kernel that cannot be replayed")?;
            self.tracer.record_changed_attributes(code);

            let set = NODE_ATTRIBUTES.into_iter().filter_map(|id| {
                // An older driver lacks some of them.
                let value: CUlaunchAttributeValue =
                    cu!(driver, cuGraphKernelNodeGetAttribute(node, id) -> _).ok()?;
                // The first word of each is 0 until it is set.
                (value.cooperative != 0).then_some(CUlaunchAttribute { id, value, pad: [0; 4] })
            });
            let mut encoded = Vec::new();
            let put = |bytes: &[u8]| {
                encoded.extend_from_slice(bytes);
                true
            };
            attributes::encode(&Vec::from_iter(set), put).map_err(attributes::obstacle)?;
            let arguments = PassedArguments { parameters: parameters.kernelParams, extra: parameters.extra }
                .to_vec(&code.function.parameters)?;
            self.tracer.refuse_collective(code, &arguments)?;
            Ok(Step::Kernel(KernelStep {
                name: function.name,
                function: code.function.handle,
                context: Some(context),
                grid: [parameters.gridDimX, parameters.gridDimY, parameters.gridDimZ],
                block: [parameters.blockDimX, parameters.blockDimY, parameters.blockDimZ],
                shared_bytes: parameters.sharedMemBytes,
                attributes: encoded,
                arguments,
                parameters: code.function.parameters.clone(),
                origin: 0,
            }))
        }
    }
}

impl GraphReader for Nodes<'_> {
    unsafe fn nodes(&self, graph: Raw) -> Outcome<Vec<Raw>> {
        let driver = self.tracer.driver;
        let graph = graph as CUgraph;
        // SAFETY: the graph is live, and the array has the length that is passed with it.
        unsafe {
            let mut count = cu!(driver, cuGraphGetNodes(graph, null_mut()) -> _)?;
            let mut nodes = vec![null_mut(); count];
            if count > 0 {
                cu!(driver, cuGraphGetNodes(graph, nodes.as_mut_ptr(), &raw mut count))?;
            }
            nodes.sort_by_cached_key(|&node| self.tracer.node_id(node));
            Ok(nodes.into_iter().map(|node| node as Raw).collect())
        }
    }

    unsafe fn edges(&self, graph: Raw) -> Outcome<Vec<(Raw, Raw)>> {
        let driver = self.tracer.driver;
        let graph = graph as CUgraph;
        // SAFETY: the graph is live, and each array has the length that is passed with them.
        unsafe {
            // A driver before CUDA 12.3 lacks this call, and cannot capture. Nodes then keep the order of their making.
            let mut count = match driver.api.cuGraphGetEdges_v2.is_ok() {
                true => cu!(driver, cuGraphGetEdges_v2(graph, null_mut(), null_mut(), null_mut()) -> _)?,
                false => 0,
            };
            let (mut from, mut to) = (vec![null_mut(); count], vec![null_mut(); count]);
            if count > 0 {
                let mut data = vec![CUgraphEdgeData::default(); count];
                cu!(
                    driver,
                    cuGraphGetEdges_v2(
                        graph,
                        from.as_mut_ptr(),
                        to.as_mut_ptr(),
                        data.as_mut_ptr(),
                        &raw mut count
                    )
                )?;
            }
            Ok(from.into_iter().zip(to).map(|(from, to)| (from as Raw, to as Raw)).collect())
        }
    }

    unsafe fn step(&self, node: Raw) -> Outcome<Step> {
        let driver = self.tracer.driver;
        let node = node as CUgraphNode;
        // SAFETY: the node is live, and each call is the one for its type.
        unsafe {
            Ok(match cu!(driver, cuGraphNodeGetType(node) -> _)? {
                CU_GRAPH_NODE_TYPE_KERNEL => {
                    self.kernel_step(node, &cu!(driver, cuGraphKernelNodeGetParams_v2(node) -> _)?)?
                }
                CU_GRAPH_NODE_TYPE_MEMCPY => copy_step(&cu!(driver, cuGraphMemcpyNodeGetParams(node) -> _)?),
                CU_GRAPH_NODE_TYPE_MEMSET => {
                    Step::Fill(shapes::fill_node(&cu!(driver, cuGraphMemsetNodeGetParams(node) -> _)?))
                }
                CU_GRAPH_NODE_TYPE_HOST => Step::Host,
                CU_GRAPH_NODE_TYPE_GRAPH => Step::Child(Graph::read(
                    self,
                    cu!(driver, cuGraphChildGraphNodeGetGraph(node) -> _)? as Raw,
                )?),
                CU_GRAPH_NODE_TYPE_EMPTY => Step::Nothing,
                CU_GRAPH_NODE_TYPE_WAIT_EVENT => {
                    Step::WaitForEvent(cu!(driver, cuGraphEventWaitNodeGetEvent(node) -> _)? as Raw)
                }
                CU_GRAPH_NODE_TYPE_EVENT_RECORD => {
                    Step::RecordEvent(cu!(driver, cuGraphEventRecordNodeGetEvent(node) -> _)? as Raw)
                }
                CU_GRAPH_NODE_TYPE_MEM_ALLOC => {
                    let parameters: CUDA_MEM_ALLOC_NODE_PARAMS =
                        cu!(driver, cuGraphMemAllocNodeGetParams(node) -> _)?;
                    Step::Allocate { address: parameters.dptr, bytes: parameters.bytesize as u64 }
                }
                CU_GRAPH_NODE_TYPE_MEM_FREE => {
                    Step::Free { address: cu!(driver, cuGraphMemFreeNodeGetParams(node) -> _)? }
                }
                CU_GRAPH_NODE_TYPE_CONDITIONAL => Step::Unsupported(CONDITIONAL.into()),
                other => Step::Unsupported(format!("a node of type {other}")),
            })
        }
    }
}
