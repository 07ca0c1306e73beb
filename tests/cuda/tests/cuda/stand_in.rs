//! The stand-in does reject what the other tests rely on it to reject.

use crate::rig::*;
use epochal_contract::child::in_child;
use epochal_cuda::cudarc::driver::{CudaContext, CudaStream, result};
use std::sync::Arc;

#[track_caller]
fn is_rejected(text: &str, misuse: fn()) {
    let (passed, printed) = in_child(&[], misuse);
    assert!(!passed && printed.contains(text), "{printed}");
}

fn new_stream(device: usize) -> Arc<CudaStream> {
    CudaContext::new(device).unwrap().new_stream().unwrap()
}

#[test]
fn a_call_from_a_callback() {
    needs!(the stand-in);
    is_rejected("cuCtxGetCurrent was called from a callback", || {
        extern "C" fn callback(_: *mut std::ffi::c_void) {
            selected();
        }
        let (stream, nothing) = (new_stream(0), std::ptr::null_mut());
        // SAFETY: the stand-in aborts at the misuse.
        unsafe { result::stream::launch_host_function(stream.cu_stream(), callback, nothing) }
            .unwrap();
        stream.synchronize().unwrap();
    });
}

#[test]
fn a_call_in_the_wrong_context() {
    needs!(the stand-in);
    is_rejected("for device 0 in the wrong context", || {
        let stream = new_stream(0);
        select(1);
        // SAFETY: the stand-in aborts at the misuse.
        unsafe { result::stream::synchronize(stream.cu_stream()) }.unwrap();
    });
}

#[test]
fn memory_that_is_freed_while_another_stream_may_use_it() {
    needs!(the stand-in);
    // Which of the two messages comes depends on which stream is faster.
    is_rejected("rejects this: memory is", || {
        let (user, owner) = (new_stream(0), new_stream(0));
        // SAFETY: the stand-in aborts at the misuse.
        unsafe {
            let memory = result::malloc_async(user.cu_stream(), 8).unwrap();
            user.synchronize().unwrap();
            result::memset_d8_async(memory, 0, 8, user.cu_stream()).unwrap();
            result::free_async(memory, owner.cu_stream()).unwrap();
        }
        user.context().synchronize().unwrap();
    });
}
