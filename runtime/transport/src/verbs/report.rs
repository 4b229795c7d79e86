//! The transport's entries in `WEFT_REPORT=transports`.

use super::Verbs;
use super::port::{Link, address_of};
use crate::Detail;

impl Verbs {
    pub fn report(&self) -> Vec<(&'static str, Detail)> {
        let rails = &self.manager.shared.rails;
        let port = &rails.devices[0].port;
        let network = self.manager.shared.lock();
        let counters = &network.outbox.counters;
        let mut details = vec![
            ("device", Detail::text(&port.device)),
            ("port", Detail::text(port.number)),
            ("link", Detail::Text(format!("{:?}", port.link).to_lowercase())),
            ("emulated", Detail::yes_or_no(port.is_emulated())),
            ("rdma_cm", Detail::yes_or_no(self.manager.uses_rdma_cm)),
            ("srq", Detail::yes_or_no(rails.queues[0].has_shared_receives())),
        ];
        if port.link != Link::Iwarp {
            details.push(("gid_index", Detail::text(port.gid().gid_index)));
            details.push(("gid", Detail::text(address_of(port.gid().gid))));
            details.push(("partition", Detail::Text(format!("{:#x}", port.partition().key))));
        }
        if rails.len() > 1 {
            let ports = Vec::from_iter(rails.devices.iter().map(|device| device.port.name()));
            let bytes = Vec::from_iter(counters.bytes_read[..rails.len()].iter().map(u64::to_string));
            details.push(("ports", Detail::Text(ports.join(","))));
            details.push(("bytes_read_by_port", Detail::Text(bytes.join(","))));
        }
        let counts = [
            ("connections", counters.most_connections),
            ("connection_limit", network.budget.limit() as u64),
            ("closed", counters.closed),
            ("failovers", counters.failovers),
            ("receive_buffers", network.stock.posted().into()),
            ("work_requests", counters.packets + counters.reads),
            ("inline", counters.inline),
            ("ring_writes", counters.ring_writes),
            ("coalesced", counters.coalesced),
            ("reads", counters.reads),
            ("bytes_read", counters.bytes_read.iter().sum()),
            ("control_requests", counters.control),
        ];
        details.extend(counts.map(|(name, count)| (name, Detail::Count(count))));
        details.extend(counters.accesses.details());
        details.extend(self.cache.details());
        details
    }
}
