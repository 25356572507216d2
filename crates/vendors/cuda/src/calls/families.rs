//! The classes of the calls whose parameters are not read.
//!
//! Names have no `cu` and no version. A call that changes something is harmless only by its exact name, so that a
//! newer one of the same family is unsupported until it has been looked at.

use gpureel_format::event::Role;

use gpureel_capture::Class::*;
use gpureel_capture::Families;

#[rustfmt::skip]
pub const FAMILIES: Families = Families(&[
    (External, Role::Other, "
        Ipc* Graphics* GL* WGL* EGL* D3D* VDPAU* NVN* EventCreateFrom* Multicast* LogicalEndpoint*
        *ExternalMemory *ExternalSemaphore ExternalMemoryGet* SignalExternalSemaphoresAsync
        WaitExternalSemaphoresAsync MemExportToShareableHandle MemImportFromShareableHandle
        MemGetHandleForAddressRange MemPoolExport* MemPoolImport* FlushGPUDirectRDMAWrites Checkpoint*
        NNSetAllocator Fabric*"),
    // Addresses that a replay would not reproduce.
    (Unsupported, Role::Other, "LibraryGetUnifiedFunction ModuleGetTexRef ModuleGetSurfRef"),

    // Questions.
    (Ignored, Role::Other, "
        Init DriverGet* GetErrorName GetErrorString GetExportTable GetProcAddress Occupancy*
        DeviceGet* DeviceCanAccessPeer DeviceComputeCapability DeviceTotalMem DevicePrimaryCtxGetState
        CtxGet* FuncGet* FuncIsLoaded KernelGet* ModuleGet* ModuleEnumerateFunctions LibraryGet*
        LibraryEnumerateKernels MemGet* MemHostGet* MemRangeGet* MemPoolGet* PointerGet* StreamGet*
        StreamIsCapturing Graph*Get* GraphNodeFindInClone GraphDebugDotPrint *Array*Get* Tex*Get* Surf*Get*
        GreenCtxGet*"),
    // The host's own state. A tensor map is bytes that reach a kernel as its arguments do.
    (Ignored, Role::Other, "
        CtxSetCurrent CtxPushCurrent CtxPopCurrent CtxAttach ThreadExchangeStreamCaptureMode TensorMap*
        UserObject* Coredump* Logs* DeviceRegisterAsyncNotification DeviceUnregisterAsyncNotification
        DevResourceGenerateDesc DevSmResourceSplit*"),
    // Hints, which change speed alone.
    (Ignored, Role::Other, "
        CtxSetCacheConfig CtxSetSharedMemConfig CtxSetFlags DevicePrimaryCtxSetFlags FuncSetCacheConfig
        FuncSetSharedMemConfig KernelSetCacheConfig StreamSetAttribute StreamCopyAttributes
        PointerSetAttribute MemPoolSetAttribute DeviceSetGraphMemAttribute"),

    // A capture describes a context, stream, event or module when it is used, whatever made it. A replay
    // reserves every address before it starts, and lets each GPU reach all memory that it can.
    (Timed, Role::Other, "
        CtxCreate DevicePrimaryCtxRetain StreamCreate StreamCreateWithPriority EventCreate
        ModuleUnload MemAddressReserve MemAddressFree CtxEnablePeerAccess CtxDisablePeerAccess
        CtxResetPersistingL2Cache ProfilerInitialize MemPoolCreate MemPoolDestroy MemPoolTrimTo MemPoolSetAccess
        MemSetMemPool DeviceSetMemPool DeviceGraphMemTrim StreamAttachMemAsync MemAdvise MemPrefetchAsync
        MemPrefetchBatchAsync"),
    (Timed, Role::Load, "FuncLoad LinkCreate LinkAddData LinkAddFile LinkComplete LinkDestroy"),
    (Unsupported, Role::Other, "
        GraphExecBatchMemOpNodeSetParams GraphCreateWithArguments GraphLaunchWithArguments GraphNodeAddRelocation"),
    // A graph is read when it is instantiated, and a node that cannot be replayed is refused when it is launched.
    (Timed, Role::Other, "
        GraphCreate GraphClone GraphDestroy GraphDestroyNode GraphUpload GraphAddDependencies GraphRemoveDependencies
        GraphAddNode GraphAddBatchMemOpNode GraphAddChildGraphNode GraphAddEmptyNode GraphAddEventRecordNode
        GraphAddEventWaitNode GraphAddExternalSemaphoresSignalNode GraphAddExternalSemaphoresWaitNode GraphAddHostNode
        GraphAddKernelNode GraphAddMemAllocNode GraphAddMemFreeNode GraphAddMemcpyNode GraphAddMemsetNode
        GraphNodeSetParams GraphBatchMemOpNodeSetParams GraphEventRecordNodeSetEvent GraphEventWaitNodeSetEvent
        GraphExternalSemaphoresSignalNodeSetParams GraphExternalSemaphoresWaitNodeSetParams GraphHostNodeSetParams
        GraphKernelNodeSetParams GraphKernelNodeSetAttribute GraphKernelNodeCopyAttributes GraphMemcpyNodeSetParams
        GraphMemsetNodeSetParams GraphExecHostNodeSetParams GraphExecExternalSemaphoresSignalNodeSetParams
        GraphExecExternalSemaphoresWaitNodeSetParams GraphConditionalHandleCreate GraphRetainUserObject
        GraphReleaseUserObject StreamUpdateCaptureDependencies"),

    (Unsupported, Role::Copy, "MemBatchDecompressAsync"),
    (Unsupported, Role::Launch, "Launch LaunchGrid LaunchGridAsync"),
    (Unsupported, Role::Other, "
        LaunchCooperativeKernelMultiDevice FuncSetBlockShape FuncSetSharedSize ParamSet*
        StreamBeginCaptureToCig StreamEndCaptureToCig MemDiscard* MemMapArrayAsync
        TexRef* SurfRef* GreenCtx* CtxFromGreenCtx CtxRecordEvent CtxWaitEvent"),
]);
