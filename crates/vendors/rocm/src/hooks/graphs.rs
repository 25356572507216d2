//! HIP's graphs.
//!
//! HIP cannot be asked what a plain copy node copies, so that is noted as each such node is made or changed. A
//! kernel node is read only so that it can be told among the packets of its graph's launch.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, OnceLock};

use gpureel_capture::{
    Copy, Graph, GraphReader, KernelStep, Outcome, PassedArguments, Raw, Request, Step, lock, slice,
};
use gpureel_format::Text;
use gpureel_format::event::Memory;
use gpureel_session::Handles;

use super::Tracer;
use super::requests::SymbolCopy;
use super::shapes::{AllocationNode, FillNode, KernelNode};
use crate::api::{self, Hip, Status, checked, output};

/// The node that a call makes or changes.
#[derive(Clone, Copy)]
pub enum Target {
    /// The call writes its handle here.
    New(*const Raw),
    Node(Raw),
    InExecutable(Raw, Raw),
}

impl Target {
    pub fn new(node: u64) -> Target {
        Target::New(node as _)
    }

    pub fn node(node: u64) -> Target {
        Target::Node(node as Raw)
    }

    pub fn of(executable: u64, node: u64) -> Target {
        Target::InExecutable(executable as Raw, node as Raw)
    }
}

#[derive(Clone, Copy)]
pub enum GraphCall {
    Instantiate {
        executable: *const Raw,
        graph: Raw,
    },
    Launch {
        executable: Raw,
        stream: Raw,
    },
    Destroy(Raw),
    Update {
        executable: Raw,
        graph: Raw,
    },
    Clone {
        clone: *const Raw,
        graph: Raw,
    },
    Enable {
        executable: Raw,
        node: Raw,
        is_enabled: bool,
    },
    /// Whatever was noted of the node no longer holds.
    Unread(Target),
    Copy(Target, Request),
    Symbol(Target, SymbolCopy),
    Child(Target, Raw),
    Kernel(Target, *const KernelNode),
    Fill(Target, *const FillNode),
    Record(Target, Raw),
    Wait(Target, Raw),
}

/// The name of each of a graph's kernels, and the call that put it there.
pub type Origins = Arc<[(Text, u64)]>;

#[derive(Clone, Copy, Default)]
struct Note {
    origin: u64,
    copy: Option<Copy>,
}

#[derive(Default)]
pub struct Graphs {
    /// A note outlasts its node, until another is made at the same address.
    notes: Mutex<HashMap<Raw, Note>>,
    pub origins: Handles<Raw, Origins>,
    /// The number of the type of an empty node.
    empty_type: OnceLock<u32>,
}

/// The types of node, as HIP numbers them from ROCm 5.3. Before, each was one more.
const KERNEL: u32 = 0;
const COPY: u32 = 1;
const FILL: u32 = 2;
const HOST: u32 = 3;
const CHILD: u32 = 4;
const EMPTY: u32 = 5;
const WAIT: u32 = 6;
const RECORD: u32 = 7;
const ALLOCATE: u32 = 10;
const FREE: u32 = 11;

impl Tracer {
    fn ask<T>(&self, calls: impl FnOnce(&Hip) -> Result<T, Status>) -> Outcome<T> {
        self.capture.runtime.ask(calls)
    }

    /// Notes the node that a call has just added to the graph that its stream is recording.
    ///
    /// # Safety
    /// The stream is live, and is not stream 0.
    pub(super) unsafe fn note_recorded(&self, stream: Raw, origin: u64, copy: Option<Copy>) -> Outcome {
        let (mut last, mut count) = (std::ptr::null(), 0);
        // SAFETY: the stream is live and is not stream 0. HIP points `last` at `count` nodes.
        let last = unsafe {
            self.ask(|hip| {
                checked(hip.hipStreamGetCaptureInfo_v2(
                    stream,
                    &mut 0,
                    &mut 0,
                    &mut 0,
                    &raw mut last,
                    &raw mut count,
                ))
            })?;
            slice(last, count).last()
        };
        lock(&self.graphs.notes).extend(last.map(|&node| (node, Note { origin, copy })));
        Ok(())
    }

    /// Follows every call on a graph but its launch.
    ///
    /// # Safety
    /// The call, which has the id `origin`, has just succeeded.
    pub(super) unsafe fn complete_graph(&self, call: GraphCall, origin: u64) -> Outcome {
        let capture = &self.capture;
        // SAFETY: the call has accepted its handles and structures, and written its outputs.
        unsafe {
            let (target, step) = match call {
                GraphCall::Instantiate { executable, graph } => {
                    let graph = self.read_for(*executable, graph)?;
                    if self.session.wants_ops() {
                        capture.graphs.instantiate(*executable, graph);
                    }
                    return Ok(());
                }
                GraphCall::Update { executable, graph } => {
                    let new = self.read_for(executable, graph)?;
                    return capture.graphs.change(executable, |graph| graph.update(new));
                }
                GraphCall::Enable { executable, node, is_enabled } => {
                    return capture.graphs.change(executable, |graph| graph.set_enabled(node, is_enabled));
                }
                GraphCall::Clone { clone, graph } => return self.copy_notes(graph, *clone),
                GraphCall::Child(Target::New(node), child) => {
                    return self.copy_notes(child, self.child_of(*node)?);
                }
                GraphCall::Launch { .. } | GraphCall::Destroy(_) => return Ok(()),
                GraphCall::Child(target, child) => (target, Step::Child(Graph::read(self, child)?)),
                GraphCall::Copy(target, Request::Copy(copy)) => (target, Step::Copy(copy)),
                GraphCall::Symbol(target, copy) => (target, Step::Copy(capture.runtime.resolve(copy)?)),
                GraphCall::Unread(target) | GraphCall::Copy(target, _) => (target, unread_copy()),
                GraphCall::Kernel(target, kernel) => {
                    (target, Step::Kernel(self.kernel_step(&*kernel, origin)?))
                }
                GraphCall::Fill(target, fill) => (target, Step::Fill((*fill).fill())),
                GraphCall::Record(target, event) => (target, Step::RecordEvent(event)),
                GraphCall::Wait(target, event) => (target, Step::WaitForEvent(event)),
            };
            let note = Note { origin, copy: if let Step::Copy(copy) = step { Some(copy) } else { None } };
            match target {
                Target::New(node) => drop(lock(&self.graphs.notes).insert(*node, note)),
                Target::Node(node) => drop(lock(&self.graphs.notes).insert(node, note)),
                Target::InExecutable(executable, node) => {
                    capture.graphs.change(executable, |graph| graph.set_step(node, step))?
                }
            }
        }
        Ok(())
    }

    /// # Safety
    /// `graph` is live.
    unsafe fn read_for(&self, executable: Raw, graph: Raw) -> Outcome<Graph> {
        // SAFETY: the graph is live, and so are the nodes that are read from it.
        let graph = unsafe { Graph::read(self, graph) }?;
        self.graphs
            .origins
            .insert(executable, graph.kernels().map(|kernel| (kernel.name, kernel.origin)).collect());
        Ok(graph)
    }

    /// # Safety
    /// `node` is a live child node.
    unsafe fn child_of(&self, node: Raw) -> Outcome<Raw> {
        // SAFETY: the node is a live child node, and the output is a local.
        self.ask(|hip| output(|out| unsafe { hip.hipGraphChildGraphNodeGetGraph(node, out) }))
    }

    /// # Safety
    /// Both graphs are live, and one has just been cloned from the other.
    unsafe fn copy_notes(&self, graph: Raw, clone: Raw) -> Outcome {
        // SAFETY: both graphs are live, and so are their nodes. HIP lists a clone's nodes in the order of
        // the originals.
        unsafe {
            for (original, cloned) in self.nodes(graph)?.into_iter().zip(self.nodes(clone)?) {
                let note = lock(&self.graphs.notes).get(&original).copied().unwrap_or_default();
                lock(&self.graphs.notes).insert(cloned, note);
                if self.type_of(original)? == CHILD {
                    self.copy_notes(self.child_of(original)?, self.child_of(cloned)?)?;
                }
            }
        }
        Ok(())
    }

    /// # Safety
    /// `node` is live.
    unsafe fn type_of(&self, node: Raw) -> Outcome<u32> {
        // SAFETY: the node is live, the other graph is ours, and the outputs are locals.
        self.ask(|hip| unsafe {
            let empty_type = || {
                let graph = output(|out| hip.hipGraphCreate(out, 0))?;
                let empty = output(|out| hip.hipGraphAddEmptyNode(out, graph, std::ptr::null(), 0))?;
                let found = output(|out| hip.hipGraphNodeGetType(empty, out));
                checked(hip.hipGraphDestroy(graph)).and(found)
            };
            let is_old = *self.graphs.empty_type.get_or_init(|| empty_type().unwrap_or(EMPTY)) != EMPTY;
            Ok(match output(|out| hip.hipGraphNodeGetType(node, out))? {
                9..=11 if is_old => COPY,
                12 | 13 => COPY,
                found => found.saturating_sub(is_old.into()),
            })
        })
    }

    /// # Safety
    /// HIP has accepted or given these parameters.
    unsafe fn kernel_step(&self, node: &KernelNode, origin: u64) -> Outcome<KernelStep> {
        let mut place = std::mem::MaybeUninit::uninit();
        // SAFETY: a function is either a stub in some loaded file, or else a handle.
        let name = self.ask(|hip| unsafe {
            Ok(api::text(match libc::dladdr(node.function as _, place.as_mut_ptr()) {
                0 => hip.hipKernelNameRef(node.function),
                _ => hip.hipKernelNameRefByPtr(node.function, 0),
            }))
        })?;
        let kernel = self.kernel_named(&name).ok_or("has a kernel whose code was not seen to load")?;
        let parameters =
            if self.session.wants_ops() { kernel.description.parameters.clone() } else { Vec::new() };
        // SAFETY: HIP has accepted or given these pointers as the arguments of a kernel with these parameters.
        let arguments = unsafe {
            PassedArguments { parameters: node.parameters, extra: node.extra }.to_vec(&parameters)
        }?;
        Ok(KernelStep {
            name: self.name_of(&kernel),
            grid: node.grid,
            arguments,
            parameters,
            origin,
            ..KernelStep::default()
        })
    }
}

fn unread_copy() -> Step {
    Step::Unsupported("a copy node that uses an array, or was made by a call that is not read".into())
}

impl GraphReader for Tracer {
    unsafe fn nodes(&self, graph: Raw) -> Outcome<Vec<Raw>> {
        // SAFETY: the graph is live, and the array has the length that is passed with it.
        self.ask(|hip| unsafe {
            let mut nodes = vec![0; output(|out| hip.hipGraphGetNodes(graph, std::ptr::null_mut(), out))?];
            if !nodes.is_empty() {
                checked(hip.hipGraphGetNodes(graph, nodes.as_mut_ptr(), &mut nodes.len()))?;
            }
            Ok(nodes)
        })
    }

    unsafe fn edges(&self, graph: Raw) -> Outcome<Vec<(Raw, Raw)>> {
        // SAFETY: the graph is live, and the arrays have the length that is passed with them.
        self.ask(|hip| unsafe {
            let mut count =
                output(|out| hip.hipGraphGetEdges(graph, std::ptr::null_mut(), std::ptr::null_mut(), out))?;
            let (mut from, mut to) = (vec![0; count], vec![0; count]);
            if count > 0 {
                checked(hip.hipGraphGetEdges(graph, from.as_mut_ptr(), to.as_mut_ptr(), &raw mut count))?;
            }
            Ok(from.into_iter().zip(to).collect())
        })
    }

    unsafe fn step(&self, node: Raw) -> Outcome<Step> {
        let note = lock(&self.graphs.notes).get(&node).copied().unwrap_or_default();
        macro_rules! get {
            ($function:ident as $type:ty) => {
                self.ask(|hip| output::<$type>(|out| hip.$function(node, out.cast())))?
            };
        }
        // SAFETY: the node is live, and each call is the one for its type.
        unsafe {
            Ok(match self.type_of(node)? {
                KERNEL => Step::Kernel(
                    self.kernel_step(&get!(hipGraphKernelNodeGetParams as KernelNode), note.origin)?,
                ),
                COPY => note.copy.map_or_else(unread_copy, Step::Copy),
                FILL => Step::Fill(get!(hipGraphMemsetNodeGetParams as FillNode).fill()),
                HOST => Step::Host,
                CHILD => Step::Child(Graph::read(self, self.child_of(node)?)?),
                EMPTY => Step::Nothing,
                WAIT => Step::WaitForEvent(get!(hipGraphEventWaitNodeGetEvent as Raw)),
                RECORD => Step::RecordEvent(get!(hipGraphEventRecordNodeGetEvent as Raw)),
                ALLOCATE => {
                    let AllocationNode { address, bytes, .. } =
                        get!(hipGraphMemAllocNodeGetParams as AllocationNode);
                    self.capture.runtime.add_memory(address..address + bytes, Memory::Device, None);
                    Step::Allocate { address, bytes }
                }
                FREE => Step::Free { address: get!(hipGraphMemFreeNodeGetParams as u64) },
                other => Step::Unsupported(format!("a node of type {other}")),
            })
        }
    }
}
