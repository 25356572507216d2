//! The classes of HIP's calls whose parameters are not read. Names have no `hip`, version or `_spt`.
//!
//! Standing in for a function costs little, so even a question is an event.

use gpureel_capture::Class::*;
use gpureel_capture::Families;
use gpureel_format::event::Role;

#[rustfmt::skip]
pub const FAMILIES: Families = Families(&[
    // They turn a number or a handle into text.
    (Ignored, Role::Other, "
        ApiName KernelNameRef* GetErrorName GetErrorString DrvGetError* GetStreamDeviceId CreateChannelDesc"),

    // A launch is read from its packet.
    (Replayed, Role::Launch, "
        LaunchKernel ModuleLaunchKernel ExtLaunchKernel ExtModuleLaunchKernel HccModuleLaunchKernel
        LaunchCooperativeKernel ModuleLaunchCooperativeKernel LaunchKernelExC DrvLaunchKernelEx"),
    (Unsupported, Role::Launch, "LaunchByPtr"),
    (Unsupported, Role::GraphLaunch, "*MultiDevice"),

    (External, Role::Other, "
        Ipc* Graphics* GL* *ExternalMemory *ExternalSemaphore* ExternalMemoryGet* Mem*Export* Mem*Import*
        MemGetHandleForAddressRange"),
    (Unsupported, Role::Copy, "Memcpy* DrvMemcpy*"),
    (Unsupported, Role::Fill, "Memset*"),
    (Unsupported, Role::Allocate, "Malloc*"),
    (Unsupported, Role::Free, "FreeMipmappedArray"),
    (Timed, Role::Other, "ArrayGet* Array3DGet* TexObjectGet*"),
    (Unsupported, Role::Other, "
        StreamBatchMemOp GraphExecNodeSetParams DrvGraphExec* MemMapArrayAsync BindTexture* UnbindTexture TexRef*
        MipmappedArray* ModuleGetTexRef CtxDestroy"),

    // A capture sees code when HSA loads it, and describes a stream or an event when it is used.
    (Timed, Role::Load, "ModuleLoad* LibraryLoad* Link*"),
    (Timed, Role::Other, "
        Init Get* *Get* Set* Peek* Choose* Device* Ctx* Func* Pointer* *Occupancy* Graph* DrvGraph*
        UserObject* *StreamCreate* StreamIsCapturing StreamUpdateCaptureDependencies
        StreamSetAttribute StreamCopyAttributes EventCreate* Library* MemPool* MemAddress*
        StreamAttachMemAsync MemAdvise* MemPrefetch* ConfigureCall ThreadExchangeStreamCaptureMode"),
]);
