//! Holds the committed bindings to the C headers that are installed.

use super::sys::*;
use std::io::Write;
use std::mem::offset_of;
use std::process::{Command, Stdio};

/// Each fact is a C expression and the value that the bindings give it.
macro_rules! facts {
    ($($structure:ident: $($field:ident)*;)* = $($constant:ident)*) => {[
        $(
            (concat!("sizeof(struct ", stringify!($structure), ")"), size_of::<$structure>() as u64),
            $((
                concat!("offsetof(struct ", stringify!($structure), ", ", stringify!($field), ")"),
                offset_of!($structure, $field) as u64,
            ),)*
        )*
        $((stringify!($constant), u64::from($constant)),)*
    ]};
}

#[test]
fn bindings_agree_with_the_headers() {
    let facts = facts! {
        fi_info: next caps mode addr_format src_addrlen src_addr tx_attr rx_attr ep_attr domain_attr fabric_attr nic;
        fid_nic: link_attr;
        fi_link_attr: speed;
        fi_tx_attr: inject_size;
        fi_msg_rma: msg_iov desc iov_count addr rma_iov rma_iov_count context data;
        fi_rma_iov: addr len key;
        fi_rx_attr: size;
        fi_ep_attr: type_ max_msg_size;
        fi_domain_attr: name threading control_progress data_progress resource_mgmt mr_mode mr_key_size;
        fi_fabric_attr: name prov_name;
        fi_av_attr: type_;
        fi_cq_attr: format wait_obj;
        fi_cq_msg_entry: op_context len;
        fi_cq_err_entry: op_context err prov_errno err_data;
        fi_context2: internal;
        fid: ops;
        fid_fabric: fid ops;
        fid_domain: fid ops mr;
        fid_av: fid ops;
        fid_cq: fid ops;
        fid_mr: fid mem_desc key;
        fid_ep: fid cm msg rma;
        fi_ops: close bind control;
        fi_ops_fabric: domain trywait;
        fi_ops_domain: av_open cq_open endpoint;
        fi_ops_mr: reg;
        fi_ops_av: insert;
        fi_ops_cq: read readerr strerror;
        fi_ops_cm: getname;
        fi_ops_msg: recv send inject;
        fi_ops_rma: read writemsg;
        = FI_MSG FI_RMA FI_READ FI_WRITE FI_REMOTE_READ FI_REMOTE_WRITE FI_COMPLETION FI_DELIVERY_COMPLETE
          FI_SEND FI_RECV FI_TRANSMIT FI_CONTEXT FI_CONTEXT2 FI_EP_RDM FI_THREAD_DOMAIN
          FI_PROGRESS_MANUAL FI_RM_ENABLED FI_MR_LOCAL FI_MR_ALLOCATED FI_MR_PROV_KEY FI_MR_VIRT_ADDR FI_MR_ENDPOINT
          FI_SOCKADDR FI_SOCKADDR_IN FI_SOCKADDR_IN6 FI_CQ_FORMAT_MSG FI_WAIT_FD FI_WAIT_NONE FI_GETWAIT FI_ENABLE
          FI_EAGAIN FI_EAVAIL FI_ENODATA
    };
    let mut source = String::from("#include <rdma/fi_cm.h>\n#include <rdma/fi_rma.h>\n#define type_ type\n");
    for (expression, value) in facts {
        // A later release may append to a structure.
        let relation = if expression.starts_with("sizeof") { ">=" } else { "==" };
        source += &format!("_Static_assert({expression} {relation} {value}ull, \"{expression}\");\n");
    }
    let mut compiler = Command::new("cc").args(["-fsyntax-only", "-xc", "-"]).stdin(Stdio::piped()).spawn().unwrap();
    compiler.stdin.take().unwrap().write_all(source.as_bytes()).unwrap();
    assert!(compiler.wait().unwrap().success(), "the bindings differ from libfabric's headers, or those are missing");
}
