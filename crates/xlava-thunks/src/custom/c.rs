//! The C boundary. The structures here mirror `include/xlava_custom_call.h`.
#![allow(unsafe_code)]

use std::collections::HashMap;
use std::ffi::{CString, c_char, c_int, c_void};

use parking_lot::Mutex;
use xlava_vulkan::{Buffer, Device, Pipeline};

use super::{Call, CustomCall, HandlerError, Leaf};
use crate::Error;

/// XLA's classic form: `(stream, buffers, opaque, opaque_len)`.
pub type CFunction = unsafe extern "C" fn(*mut c_void, *mut *mut c_void, *const c_char, usize);

/// [`CFunction`] with a trailing status, through which it can fail.
pub type CFunctionWithStatus = unsafe extern "C" fn(*mut c_void, *mut *mut c_void, *const c_char, usize, *mut c_void);

impl CustomCall {
    /// The text of `xlava_custom_call.h`, for build scripts to write out.
    pub const C_HEADER: &str = include_str!("../../include/xlava_custom_call.h");

    /// Calls a C function as described in [`CustomCall::C_HEADER`].
    ///
    /// # Safety
    /// The function must keep to that header, be callable from any thread, and stay loaded while this value, a clone
    /// or a program that uses it lives.
    pub unsafe fn c_function(function: CFunction) -> Self {
        // SAFETY: `invoke` passes what the header promises, and the caller vouches for the function.
        Self::c(move |stream, buffers, opaque, _| unsafe {
            function(stream, buffers, opaque.as_ptr().cast(), opaque.len())
        })
    }

    /// Like [`CustomCall::c_function`], for a function that takes a status.
    ///
    /// # Safety
    /// As for [`CustomCall::c_function`].
    pub unsafe fn c_function_with_status(function: CFunctionWithStatus) -> Self {
        // SAFETY: as in `c_function`.
        Self::c(move |stream, buffers, opaque, status| unsafe {
            function(stream, buffers, opaque.as_ptr().cast(), opaque.len(), status)
        })
    }

    fn c(function: impl Fn(*mut c_void, *mut *mut c_void, &[u8], *mut c_void) + Send + Sync + 'static) -> Self {
        let kernels = Kernels::default();
        Self::closure(move |call| invoke(call, &kernels, &function))
    }
}

/// The kernels that a function has dispatched, by their bytes.
type Kernels = Mutex<HashMap<Vec<u8>, Vec<(Device, Pipeline)>>>;

#[repr(C)]
struct CLeaf {
    size: usize,
    element_type: *const c_char,
    rank: usize,
    dims: *const usize,
}

#[repr(C)]
struct CStream {
    struct_size: usize,
    operand_count: usize,
    result_count: usize,
    leaves: *const CLeaf,
    copy_to_host: unsafe extern "C" fn(*mut Session<'_>, *mut u8, usize, usize) -> c_int,
    copy_from_host: unsafe extern "C" fn(*mut Session<'_>, usize, *const u8, usize) -> c_int,
    copy: unsafe extern "C" fn(*mut Session<'_>, usize, usize, usize) -> c_int,
    fill: unsafe extern "C" fn(*mut Session<'_>, usize, u32, usize) -> c_int,
    dispatch: unsafe extern "C" fn(*mut Session<'_>, *const u8, usize, *const [u32; 3], *const usize, usize) -> c_int,
}

/// What C knows as the stream, followed by what it does not see.
#[repr(C)]
struct Session<'a> {
    stream: CStream,
    call: &'a Call<'a>,
    kernels: &'a Kernels,
    failure: Option<HandlerError>,
}

#[repr(C)]
struct Status {
    set_failure: unsafe extern "C" fn(*mut Status, *const u8, usize),
    message: Option<String>,
}

fn invoke(
    call: &Call<'_>,
    kernels: &Kernels,
    function: impl Fn(*mut c_void, *mut *mut c_void, &[u8], *mut c_void),
) -> Result<(), HandlerError> {
    let all = || call.operands.iter().chain(call.results);
    if let Some(Leaf { shape, buffer }) = all().find(|leaf| !leaf.buffer.is_contiguous()) {
        let (bytes, limit) = (buffer.size(), call.stream.device().target().limits.allocation_bytes);
        return Err(format!("a C function cannot take a {shape}: {}", Error::NotContiguous { bytes, limit }).into());
    }
    let types = all().map(|leaf| CString::new(leaf.shape.element_type().name())).collect::<Result<Vec<_>, _>>()?;
    let describe = |(Leaf { shape, .. }, name): (&Leaf, &CString)| CLeaf {
        size: shape.byte_size(),
        element_type: name.as_ptr(),
        rank: shape.rank(),
        dims: shape.dims().as_ptr(),
    };
    let leaves: Vec<_> = all().zip(&types).map(describe).collect();
    let mut buffers = all().map(|leaf| usize::try_from(leaf.buffer.address())).collect::<Result<Vec<_>, _>>()?;

    let stream = CStream {
        struct_size: size_of::<CStream>(),
        operand_count: call.operands.len(),
        result_count: call.results.len(),
        leaves: leaves.as_ptr(),
        copy_to_host,
        copy_from_host,
        copy,
        fill,
        dispatch,
    };
    let mut session = Session { stream, call, kernels, failure: None };
    let mut status = Status { set_failure, message: None };
    function((&raw mut session).cast(), buffers.as_mut_ptr().cast(), call.opaque, (&raw mut status).cast());
    session.failure.or(status.message.map(Into::into)).map_or(Ok(()), Err)
}

/// The range at a device address, if it lies inside one of `leaves`.
fn find<'a>(leaves: impl IntoIterator<Item = &'a Leaf>, address: usize, size: usize) -> Option<Buffer> {
    leaves
        .into_iter()
        .find_map(|Leaf { buffer, .. }| buffer.slice((address as u64).checked_sub(buffer.address())?, size as u64).ok())
}

impl Session<'_> {
    fn readable(&self, address: usize, size: usize) -> Result<Buffer, HandlerError> {
        let found = find(self.call.operands.iter().chain(self.call.results), address, size);
        Ok(found.ok_or_else(|| format!("{size} bytes at {address:#x} are not inside an operand or a result"))?)
    }

    fn writable(&self, address: usize, size: usize) -> Result<Buffer, HandlerError> {
        let found = find(self.call.results, address, size);
        Ok(found.ok_or_else(|| format!("{size} bytes at {address:#x} are not inside a result"))?)
    }

    fn pipeline(&self, spirv: &[u8]) -> Result<Pipeline, HandlerError> {
        let (device, mut kernels) = (self.call.stream.device(), self.kernels.lock());
        if let Some((_, pipeline)) = kernels.get(spirv).into_iter().flatten().find(|(owner, _)| owner == device) {
            return Ok(pipeline.clone());
        }
        let pipeline = Pipeline::from_trusted_spirv(device, spirv, None)?;
        kernels.entry(spirv.to_vec()).or_default().push((device.clone(), pipeline.clone()));
        Ok(pipeline)
    }

    /// Does one of the stream's functions, keeping its failure or panic on this side of the boundary.
    fn attempt(&mut self, work: impl FnOnce(&Self) -> Result<(), HandlerError>) -> c_int {
        if self.failure.is_none() {
            self.failure = xlava_vulkan::Error::catch(|| work(self)).map_err(HandlerError::from).flatten().err();
        }
        self.failure.is_some().into()
    }
}

/// # Safety
/// Unless `count` is zero, `start` must point at that many values.
unsafe fn slice<'a, T>(start: *const T, count: usize) -> &'a [T] {
    // SAFETY: passed on to the caller. C may give a null pointer for nothing.
    if count == 0 { &[] } else { unsafe { std::slice::from_raw_parts(start, count) } }
}

unsafe extern "C" fn copy_to_host(session: *mut Session<'_>, host: *mut u8, device: usize, size: usize) -> c_int {
    // SAFETY: the header asks for the call's stream, and room for `size` bytes. They may be uninitialised.
    unsafe {
        (*session).attempt(|session| {
            let source = session.readable(device, size)?;
            if size > 0 {
                host.write_bytes(0, size);
                session.call.stream.read(&source, std::slice::from_raw_parts_mut(host, size))?;
            }
            Ok(())
        })
    }
}

unsafe extern "C" fn copy_from_host(session: *mut Session<'_>, device: usize, host: *const u8, size: usize) -> c_int {
    // SAFETY: the header asks for the call's stream and `size` bytes.
    unsafe { (*session).attempt(|it| Ok(it.call.stream.write(&it.writable(device, size)?, slice(host, size))?)) }
}

unsafe extern "C" fn copy(session: *mut Session<'_>, destination: usize, source: usize, size: usize) -> c_int {
    // SAFETY: the header asks for the call's stream.
    let session = unsafe { &mut *session };
    session.attempt(|it| Ok(it.call.stream.copy(&it.writable(destination, size)?, &it.readable(source, size)?)?))
}

unsafe extern "C" fn fill(session: *mut Session<'_>, device: usize, pattern: u32, size: usize) -> c_int {
    // SAFETY: the header asks for the call's stream.
    let session = unsafe { &mut *session };
    session.attempt(|it| Ok(it.call.stream.fill(&it.writable(device, size)?, pattern)?))
}

unsafe extern "C" fn dispatch(
    session: *mut Session<'_>,
    spirv: *const u8,
    spirv_size: usize,
    workgroups: *const [u32; 3],
    arguments: *const usize,
    count: usize,
) -> c_int {
    // SAFETY: the header asks for the call's stream and arrays of these lengths.
    let (session, spirv, workgroups, arguments) =
        unsafe { (&mut *session, slice(spirv, spirv_size), *workgroups, slice(arguments, count)) };
    session.attempt(|it| {
        // The run holds the call's buffers whole, so an empty range at each address will do.
        let arguments = arguments.iter().map(|&address| it.readable(address, 0)).collect::<Result<Vec<_>, _>>()?;
        Ok(it.call.stream.dispatch(&it.pipeline(spirv)?, workgroups, &arguments)?)
    })
}

unsafe extern "C" fn set_failure(status: *mut Status, message: *const u8, length: usize) {
    // SAFETY: the header asks for the call's status and `length` bytes.
    unsafe { (*status).message = Some(String::from_utf8_lossy(slice(message, length)).into_owned()) };
}
