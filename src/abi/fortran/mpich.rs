//! MPICH's Fortran forms of the calls in `extension`.

use super::Ref;
use super::argument::{finish, handle, value};
use super::section::{self, Choice, Procedure, Use};
use super::text::Text;
use crate::abi::prelude::*;

unsafe extern "C-unwind" {
    fn MPIX_GPU_query_support(gpu_type: c_int, is_supported: *mut c_int) -> c_int;
    fn MPIX_Query_cuda_support() -> c_int;
    fn MPIX_Query_hip_support() -> c_int;
    fn MPIX_Query_ze_support() -> c_int;
    fn MPIX_Comm_test_threadcomm(comm: MPI_Comm, flag: *mut c_int) -> c_int;
    fn MPIX_Stream_progress(stream: c_int) -> c_int;
    fn MPIX_Request_is_complete(request: MPI_Request) -> c_int;
    fn MPIX_Info_set_hex(info: MPI_Info, key: *const c_char, value: *const c_void, value_size: c_int) -> c_int;
}

wrapper!(gpu_query(kind flag ierror;) = finish(ierror, MPIX_GPU_query_support(value(kind), flag.cast())));
// These are subroutines, whose answer takes the place of `ierror`.
wrapper!(query_cuda(answer;) = finish(answer, MPIX_Query_cuda_support()));
wrapper!(query_hip(answer;) = finish(answer, MPIX_Query_hip_support()));
wrapper!(query_ze(answer;) = finish(answer, MPIX_Query_ze_support()));
wrapper!(test_threadcomm(comm flag ierror;) = finish(ierror, MPIX_Comm_test_threadcomm(handle(comm), flag.cast())));
wrapper!(stream_progress(stream ierror;) = finish(ierror, MPIX_Stream_progress(value(stream))));
wrapper!(is_complete(request;) -> c_int = MPIX_Request_is_complete(handle(request)));
wrapper!(set_hex(info key bytes size ierror; length) = {
    finish(ierror, MPIX_Info_set_hex(handle(info), Text::new(key, length).c(), bytes, value(size)))
});
section_wrapper!(set_hex_sections(info key bytes size ierror; length) = set_hex, Procedure {
    name: "MPIX_Info_set_hex",
    choices: &[Choice { position: 2, is_written: false, is_described: false }],
    has_large_counts: false,
    lasts: Use::UntilReturn,
    owner: None,
});

/// Tools call this to have MPICH note the addresses of the sentinels, which Tutti finds by itself.
extern "C" fn note_sentinels() {}
crate::abi::alias::export!(note_sentinels: "mpirinitf_");

classic_names! {
    gpu_query, "mpix_gpu_query_support" "MPIX_GPU_QUERY_SUPPORT"
    query_cuda, "mpix_query_cuda_support" "MPIX_QUERY_CUDA_SUPPORT"
    query_hip, "mpix_query_hip_support" "MPIX_QUERY_HIP_SUPPORT"
    query_ze, "mpix_query_ze_support" "MPIX_QUERY_ZE_SUPPORT"
    test_threadcomm, "mpix_comm_test_threadcomm" "MPIX_COMM_TEST_THREADCOMM"
    stream_progress, "mpix_stream_progress" "MPIX_STREAM_PROGRESS"
    is_complete, "mpix_request_is_complete" "MPIX_REQUEST_IS_COMPLETE"
    set_hex, "mpix_info_set_hex" "MPIX_INFO_SET_HEX"
}

f08_names! {
    gpu_query "mpix" "_gpu_query_support_f08"
    query_cuda "mpix" "_query_cuda_support_f08"
    query_hip "mpix" "_query_hip_support_f08"
    query_ze "mpix" "_query_ze_support_f08"
    test_threadcomm "mpix" "_comm_test_threadcomm_f08"
    stream_progress "mpix" "_stream_progress_f08"
    is_complete "mpix" "_request_is_complete_f08"
    set_hex_sections "mpix" "_info_set_hex_f08ts"
}
