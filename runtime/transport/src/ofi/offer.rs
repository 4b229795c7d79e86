//! What libfabric says of one provider and device, and what Weft knows of that provider's habits.

use std::ffi::c_int;
use std::net::IpAddr;

use weft_job::interfaces::Interface;
use weft_topology::{Device, DeviceClass, Sysfs};

use super::environment;
use super::library::text;
use super::sys::*;

const OVER_SOCKETS: [&str; 4] = ["tcp", "net", "udp", "sockets"];

/// One provider and device through which libfabric can reach the fabric.
#[derive(Clone, Default)]
pub struct Offer {
    /// The provider's name with its layers, as in `verbs;ofi_rxm`.
    pub provider: String,
    /// The network, or for EFA one of two interfaces to it.
    pub fabric: String,
    pub device: String,
    pub address_format: u32,
    pub mr_mode: c_int,
    pub key_bytes: usize,
    pub longest_inject: usize,
    pub longest_transfer: usize,
    pub most_receives: usize,
    pub av_type: c_int,
    pub is_down: bool,
    has_automatic_progress: bool,
    /// The link's kind and its bits a second, as far as the provider says.
    link: (String, usize),
    address: Option<IpAddr>,
    pci_address: Option<String>,
}

impl Offer {
    /// # Safety
    /// `info` came from `fi_getinfo`, of a library whose entries describe their adapters if `has_adapter`.
    pub unsafe fn of(info: *const fi_info, has_adapter: bool) -> Offer {
        // SAFETY: all its attributes are there. An older library's entry ends before the adapter.
        unsafe {
            let domain = &*(*info).domain_attr;
            let adapter = if has_adapter { (*info).nic.as_ref() } else { None };
            let link = adapter.and_then(|adapter| adapter.link_attr.as_ref());
            let bus =
                adapter.and_then(|adapter| adapter.bus_attr.as_ref()).filter(|it| it.bus_type == FI_BUS_PCI);
            let source = (*info)
                .src_addr
                .as_ref()
                .map(|_| std::slice::from_raw_parts((*info).src_addr, (*info).src_addrlen));
            Offer {
                provider: text((*(*info).fabric_attr).prov_name),
                fabric: text((*(*info).fabric_attr).name),
                device: text(domain.name),
                address_format: (*info).addr_format,
                mr_mode: domain.mr_mode,
                key_bytes: domain.mr_key_size,
                longest_inject: (*(*info).tx_attr).inject_size,
                longest_transfer: (*(*info).ep_attr).max_msg_size,
                most_receives: (*(*info).rx_attr).size,
                av_type: domain.av_type,
                is_down: link.is_some_and(|link| link.state == FI_LINK_DOWN),
                has_automatic_progress: domain.data_progress == FI_PROGRESS_AUTO,
                link: link.map(|link| (text(link.network_type), link.speed)).unwrap_or_default(),
                address: source.and_then(|source| ip_address((*info).addr_format, source)),
                pci_address: bus.map(|fi_bus_attr { attr: pci, .. }| {
                    format!(
                        "{:04x}:{:02x}:{:02x}.{:x}",
                        pci.domain_id, pci.bus_id, pci.device_id, pci.function_id
                    )
                }),
            }
        }
    }

    fn is_one_of(&self, providers: &[&str]) -> bool {
        self.provider.split(';').next().is_some_and(|core| providers.contains(&core))
    }

    pub fn is_within_a_host(&self) -> bool {
        self.is_one_of(&["shm", "sm2"])
    }

    pub fn is_over_sockets(&self) -> bool {
        self.is_one_of(&OVER_SOCKETS)
    }

    /// Whether the provider's descriptor is known to become readable when a message comes, at no cost to a rank that
    /// does not sleep. psm2 and psm3 give one that never does, and Slingshot's slows every message.
    pub fn wakes_sleepers(&self) -> bool {
        self.is_over_sockets() || self.is_one_of(&["verbs"])
    }

    /// Whether a peer's read, write or atomic waits until the provider is called here. Slingshot's adapter answers by
    /// itself, though its provider asks to be called.
    pub fn needs_calls_to_answer(&self) -> bool {
        !self.has_automatic_progress && !self.is_one_of(&["cxi"])
    }

    /// Whether the provider's own registration cache is in charge.
    pub fn caches_registrations(&self) -> bool {
        self.is_one_of(&["cxi"]) && environment::allows_cache()
    }

    /// Whether the provider keeps a socket or a queue pair for each peer.
    pub fn connects(&self) -> bool {
        self.provider.ends_with(";ofi_rxm") || self.is_one_of(&["tcp", "net", "sockets"])
    }

    /// Whether `other` is as good, and reaches the same peers. A domain with several names is one by which the
    /// provider spreads ranks itself.
    pub fn is_like(&self, other: &Offer, interfaces: &[Interface]) -> bool {
        let is_one_network = match (self.address, other.address) {
            (Some(ours), Some(theirs)) => {
                ours == theirs
                    || interfaces.iter().any(|it| it.subnet.address == ours && it.subnet.contains(theirs))
            }
            // Separate planes of InfiniBand or Omni-Path look the same.
            (None, None) => self.device == other.device || self.is_one_of(&["cxi", "efa"]),
            _ => false,
        };
        is_one_network
            && (&self.provider, &self.fabric, &self.link) == (&other.provider, &other.fabric, &other.link)
            && self.address_format == other.address_format
            && self.device.contains(';') == other.device.contains(';')
    }

    fn rdma_device(&self) -> Device {
        let name = ["-dgram", "-xrc", "-rdm"].iter().find_map(|suffix| self.device.strip_suffix(suffix));
        Sysfs::here().device(DeviceClass::Rdma, name.unwrap_or(&self.device))
    }

    /// Returns the adapter's folder in sysfs, which need not exist.
    pub fn adapter(&self) -> Device {
        match &self.pci_address {
            Some(address) => Sysfs::here().device(DeviceClass::Pci, address),
            None if self.is_one_of(&["cxi"]) => Sysfs::here().device(DeviceClass::Slingshot, &self.device),
            None => self.rdma_device(),
        }
    }

    /// Whether the device is Soft-RoCE or soft-iWARP.
    pub fn is_emulated(&self) -> bool {
        let description = self.rdma_device().attribute("node_desc").unwrap_or_default();
        description.starts_with("rxe") || description.starts_with("Software iWARP")
    }

    pub fn is_iwarp(&self) -> bool {
        self.rdma_device().attribute("node_type").is_some_and(|kind| kind.contains("RNIC"))
    }
}

/// Takes the IP address out of a socket address.
fn ip_address(format: u32, socket: &[u8]) -> Option<IpAddr> {
    match format {
        FI_SOCKADDR_IN => Some((*socket.get(4..)?.first_chunk::<4>()?).into()),
        FI_SOCKADDR_IN6 => Some((*socket.get(8..)?.first_chunk::<16>()?).into()),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use weft_job::interfaces::Subnet;

    use super::*;

    #[test]
    fn devices_are_alike_only_on_one_network_and_at_one_speed() {
        let offer = |device: &str, last: [u8; 2], speed| Offer {
            provider: "verbs;ofi_rxm".into(),
            device: device.into(),
            link: ("InfiniBand".into(), speed),
            address: ip_address(FI_SOCKADDR_IN, &[2, 0, 0, 0, 10, 1, last[0], last[1]]),
            ..Offer::default()
        };
        let interfaces = [Interface { name: "ib0".into(), subnet: Subnet::parse("10.1.0.1/24").unwrap() }];
        let others = [
            offer("mlx5_1", [0, 2], 200),
            offer("mlx5_1", [1, 2], 200),
            offer("mlx5_1", [0, 2], 100),
            offer("mlx5_0;mlx5_1", [0, 2], 200),
        ];
        let first = offer("mlx5_0", [0, 1], 200);
        assert_eq!(others.map(|other| first.is_like(&other, &interfaces)), [true, false, false, false]);
    }

    #[test]
    fn devices_without_addresses_are_alike_only_where_a_host_has_one_fabric() {
        let are_alike = |provider: &str| {
            let offer =
                |device: &str| Offer { provider: provider.into(), device: device.into(), ..Offer::default() };
            offer("first").is_like(&offer("second"), &[])
        };
        assert_eq!(["cxi", "efa", "opx", "verbs;ofi_rxm"].map(are_alike), [true, true, false, false]);
    }
}
