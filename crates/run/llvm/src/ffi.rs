//! Safe wrappers round the few functions of LLVM's C interface that kiln calls.
//!
//! Every `unsafe` block rests on the same three facts. The signatures are those of `llvm-c/*.h`,
//! which LLVM keeps stable, or are in the mangled name. Each handle is owned by one wrapper, which
//! frees it once. A wrapper borrows whatever must outlive it, as a module does its context.

use std::cell::Cell;
use std::ffi::{CStr, CString, c_char, c_int, c_uint, c_void};
use std::fs::File;
use std::os::fd::AsRawFd;
use std::path::Path;
use std::ptr::null_mut;

use kiln_job::Release;
use libloading::Library;

use crate::rejected::{Rejected, reject};

type Handle = *mut c_void;
type Text = *const c_char;

const RELOCATION_PIC: c_uint = 2;
const CODE_MODEL_DEFAULT: c_uint = 0;
const OBJECT_FILE: c_uint = 1;
const SEVERITY_ERROR: c_uint = 0;
const SEVERITY_WARNING: c_uint = 1;
const PLAIN_STREAM: c_int = 0;

/// Room for a `raw_fd_ostream`, which takes about 100 bytes.
const STREAM_WORDS: usize = 64;

macro_rules! functions {
    ($($name:ident: fn($($argument:ty),*) $(-> $result:ty)?;)*) => {
        #[allow(non_snake_case)]
        pub struct Api {
            /// `None` before LLVM 16.
            pub release: Option<Release>,
            $($name: unsafe extern "C" fn($($argument),*) $(-> $result)?,)*
        }

        impl Api {
            fn find(library: &Library) -> Result<Self, libloading::Error> {
                Ok(Self { release: release(library), $($name: unsafe { *library.get(stringify!($name))? },)* })
            }
        }
    };
}

functions! {
    LLVMParseCommandLineOptions: fn(c_int, *const Text, Text);
    LLVMContextCreate: fn() -> Handle;
    LLVMContextDispose: fn(Handle);
    LLVMContextSetDiscardValueNames: fn(Handle, c_int);
    LLVMContextSetDiagnosticHandler: fn(Handle, extern "C" fn(Handle, Handle), Handle);
    LLVMGetDiagInfoDescription: fn(Handle) -> Text;
    LLVMGetDiagInfoSeverity: fn(Handle) -> c_uint;
    LLVMDisposeMessage: fn(Text);
    LLVMCreateMemoryBufferWithMemoryRangeCopy: fn(*const u8, usize, Text) -> Handle;
    LLVMGetBufferStart: fn(Handle) -> *const u8;
    LLVMGetBufferSize: fn(Handle) -> usize;
    LLVMDisposeMemoryBuffer: fn(Handle);
    LLVMParseIRInContext: fn(Handle, Handle, *mut Handle, *mut Text) -> c_int;
    LLVMParseBitcodeInContext2: fn(Handle, Handle, *mut Handle) -> c_int;
    LLVMDisposeModule: fn(Handle);
    LLVMGetTarget: fn(Handle) -> Text;
    LLVMGetTargetFromTriple: fn(Text, *mut Handle, *mut Text) -> c_int;
    LLVMCreateTargetMachine: fn(Handle, Text, Text, Text, c_uint, c_uint, c_uint) -> Handle;
    LLVMDisposeTargetMachine: fn(Handle);
    LLVMTargetMachineEmitToMemoryBuffer: fn(Handle, Handle, c_uint, *mut Text, *mut Handle) -> c_int;
    LLVMCreatePassBuilderOptions: fn() -> Handle;
    LLVMDisposePassBuilderOptions: fn(Handle);
    LLVMRunPasses: fn(Handle, Text, Handle, Handle) -> Handle;
    LLVMGetErrorMessage: fn(Handle) -> Text;
    LLVMDisposeErrorMessage: fn(Text);
    // `llvm::errs()` and `llvm::raw_ostream::SetBuffered()`.
    _ZN4llvm4errsEv: fn() -> Handle;
    _ZN4llvm11raw_ostream11SetBufferedEv: fn(Handle);
    // `llvm::raw_fd_ostream` and `llvm::Module::print`: the C interface prints no order of uses.
    _ZN4llvm14raw_fd_ostreamC1EibbNS_11raw_ostream11OStreamKindE: fn(Handle, c_int, bool, bool, c_int);
    _ZN4llvm14raw_fd_ostreamD1Ev: fn(Handle);
    _ZNK4llvm6Module5printERNS_11raw_ostreamEPNS_24AssemblyAnnotationWriterEbb: fn(Handle, Handle, Handle, bool, bool);
}

fn release(library: &Library) -> Option<Release> {
    type GetVersion = unsafe extern "C" fn(*mut c_uint, *mut c_uint, *mut c_uint);
    let (mut major, mut minor, mut patch) = (0, 0, 0);
    unsafe { library.get::<GetVersion>("LLVMGetVersion").ok()?(&mut major, &mut minor, &mut patch) };
    Some(Release(major))
}

impl Api {
    pub fn load(path: &Path) -> Result<&'static Self, libloading::Error> {
        // LLVM can't be unloaded, so the functions stay valid for the life of the process.
        let library = Box::leak(Box::new(unsafe { Library::new(path)? }));
        for part in ["TargetInfo", "Target", "TargetMC", "AsmPrinter", "AsmParser"] {
            let name = format!("LLVMInitializeAMDGPU{part}");
            unsafe { library.get::<unsafe extern "C" fn()>(name.as_str())?() };
        }
        Ok(Box::leak(Box::new(Self::find(library)?)))
    }

    pub fn set_options(&self, options: &[String]) -> Result<(), Rejected> {
        let options = options.iter().map(|option| c_string(&**option)).collect::<Result<Vec<_>, _>>()?;
        let words: Vec<Text> =
            [c"ld.lld".as_ptr()].into_iter().chain(options.iter().map(|o| o.as_ptr())).collect();
        unsafe { (self.LLVMParseCommandLineOptions)(words.len() as c_int, words.as_ptr(), c"".as_ptr()) };
        Ok(())
    }

    /// Flushes LLVM's error stream, and leaves it buffered.
    pub fn buffer_errors(&self) {
        unsafe { (self._ZN4llvm11raw_ostream11SetBufferedEv)((self._ZN4llvm4errsEv)()) }
    }

    /// Like the linker's, it drops the names of local values, which would show in kernels' metadata.
    pub fn context(&'static self) -> Box<Context> {
        let handle = unsafe { (self.LLVMContextCreate)() };
        // Boxed, because LLVM keeps its address for the handler.
        let context = Box::new(Context { api: self, handle, failed: Cell::new(false) });
        unsafe {
            (self.LLVMContextSetDiscardValueNames)(handle, 1);
            (self.LLVMContextSetDiagnosticHandler)(
                handle,
                on_diagnostic,
                (&raw const *context).cast_mut().cast(),
            );
        }
        context
    }

    fn buffer(&self, bytes: &[u8]) -> Handle {
        unsafe {
            (self.LLVMCreateMemoryBufferWithMemoryRangeCopy)(
                bytes.as_ptr(),
                bytes.len(),
                c"ld-temp.o".as_ptr(),
            )
        }
    }

    unsafe fn take_buffer(&self, buffer: Handle) -> Vec<u8> {
        unsafe {
            let (start, size) = ((self.LLVMGetBufferStart)(buffer), (self.LLVMGetBufferSize)(buffer));
            let bytes = std::slice::from_raw_parts(start, size).to_vec();
            (self.LLVMDisposeMemoryBuffer)(buffer);
            bytes
        }
    }

    unsafe fn take_message(&self, message: Text) -> Vec<u8> {
        unsafe {
            let bytes = CStr::from_ptr(message).to_bytes().to_vec();
            (self.LLVMDisposeMessage)(message);
            bytes
        }
    }

    unsafe fn reject_with(&self, message: Text) -> Rejected {
        reject(&String::from_utf8_lossy(&unsafe { self.take_message(message) }))
    }
}

pub struct Context {
    api: &'static Api,
    handle: Handle,
    /// LLVM carries on after most errors, and would hand back broken code.
    failed: Cell<bool>,
}

extern "C" fn on_diagnostic(diagnostic: Handle, context: Handle) {
    let context = unsafe { &*context.cast::<Context>() };
    let api = context.api;
    let severity = match unsafe { (api.LLVMGetDiagInfoSeverity)(diagnostic) } {
        SEVERITY_ERROR => {
            context.failed.set(true);
            "error"
        }
        SEVERITY_WARNING => "warning",
        _ => return,
    };
    let message = unsafe { api.take_message((api.LLVMGetDiagInfoDescription)(diagnostic)) };
    eprintln!("ld.lld: {severity}: {}", String::from_utf8_lossy(&message));
}

impl Context {
    pub fn read_text(&self, text: &[u8]) -> Result<Module<'_>, Rejected> {
        let (mut handle, mut message) = (null_mut(), std::ptr::null());
        // The parser needs the names, and frees the buffer.
        let status = unsafe {
            (self.api.LLVMContextSetDiscardValueNames)(self.handle, 0);
            let buffer = self.api.buffer(text);
            let status = (self.api.LLVMParseIRInContext)(self.handle, buffer, &mut handle, &mut message);
            (self.api.LLVMContextSetDiscardValueNames)(self.handle, 1);
            status
        };
        match status {
            0 => Ok(Module { context: self, handle }),
            _ => Err(unsafe { self.api.reject_with(message) }),
        }
    }

    pub fn read_bitcode(&self, bitcode: &[u8]) -> Result<Module<'_>, Rejected> {
        let (buffer, mut handle) = (self.api.buffer(bitcode), null_mut());
        let status = unsafe { (self.api.LLVMParseBitcodeInContext2)(self.handle, buffer, &mut handle) };
        unsafe { (self.api.LLVMDisposeMemoryBuffer)(buffer) };
        if status == 0 { Ok(Module { context: self, handle }) } else { Err(Rejected) }
    }

    fn check(&self) -> Result<(), Rejected> {
        if self.failed.get() { Err(Rejected) } else { Ok(()) }
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        unsafe { (self.api.LLVMContextDispose)(self.handle) }
    }
}

pub struct Module<'a> {
    context: &'a Context,
    handle: Handle,
}

impl Module<'_> {
    /// With `uselistorder` lines.
    pub fn print(&self, file: &File) {
        let (api, mut room) = (self.context.api, [0u128; STREAM_WORDS]);
        let stream: Handle = room.as_mut_ptr().cast();
        let (open, close, print) = (
            api._ZN4llvm14raw_fd_ostreamC1EibbNS_11raw_ostream11OStreamKindE,
            api._ZN4llvm14raw_fd_ostreamD1Ev,
            api._ZNK4llvm6Module5printERNS_11raw_ostreamEPNS_24AssemblyAnnotationWriterEbb,
        );
        // If a write failed, closing the stream ends the process.
        unsafe {
            open(stream, file.as_raw_fd(), false, false, PLAIN_STREAM);
            print(self.handle, stream, null_mut(), true, false);
            close(stream);
        }
    }

    pub fn triple(&self) -> Vec<u8> {
        unsafe { CStr::from_ptr((self.context.api.LLVMGetTarget)(self.handle)) }.to_bytes().to_vec()
    }

    pub fn target_machine(&self, cpu: &str, features: &str, level: u8) -> Result<TargetMachine, Rejected> {
        let api = self.context.api;
        let (cpu, features) = (c_string(cpu)?, c_string(features)?);
        let (mut target, mut message) = (null_mut(), std::ptr::null());
        unsafe {
            let triple = (api.LLVMGetTarget)(self.handle);
            if (api.LLVMGetTargetFromTriple)(triple, &mut target, &mut message) != 0 {
                return Err(api.reject_with(message));
            }
            let level = level.min(3).into();
            let handle = (api.LLVMCreateTargetMachine)(
                target,
                triple,
                cpu.as_ptr(),
                features.as_ptr(),
                level,
                RELOCATION_PIC,
                CODE_MODEL_DEFAULT,
            );
            Ok(TargetMachine { api, handle })
        }
    }

    pub fn run_passes(&self, passes: &str, machine: &TargetMachine) -> Result<(), Rejected> {
        let (api, passes) = (self.context.api, c_string(passes)?);
        unsafe {
            let options = (api.LLVMCreatePassBuilderOptions)();
            let error = (api.LLVMRunPasses)(self.handle, passes.as_ptr(), machine.handle, options);
            (api.LLVMDisposePassBuilderOptions)(options);
            if !error.is_null() {
                let message = (api.LLVMGetErrorMessage)(error);
                let rejected = reject(&CStr::from_ptr(message).to_string_lossy());
                (api.LLVMDisposeErrorMessage)(message);
                return Err(rejected);
            }
        }
        self.context.check()
    }

    pub fn object(&self, machine: &TargetMachine) -> Result<Vec<u8>, Rejected> {
        let api = self.context.api;
        let (mut buffer, mut message) = (null_mut(), std::ptr::null());
        let object = unsafe {
            let emit = api.LLVMTargetMachineEmitToMemoryBuffer;
            if emit(machine.handle, self.handle, OBJECT_FILE, &mut message, &mut buffer) != 0 {
                return Err(api.reject_with(message));
            }
            api.take_buffer(buffer)
        };
        self.context.check().map(|()| object)
    }
}

impl Drop for Module<'_> {
    fn drop(&mut self) {
        unsafe { (self.context.api.LLVMDisposeModule)(self.handle) }
    }
}

pub struct TargetMachine {
    api: &'static Api,
    handle: Handle,
}

impl Drop for TargetMachine {
    fn drop(&mut self) {
        unsafe { (self.api.LLVMDisposeTargetMachine)(self.handle) }
    }
}

fn c_string(text: impl Into<Vec<u8>>) -> Result<CString, Rejected> {
    CString::new(text).map_err(|_| reject("an option holds a zero byte"))
}
