//! The adapters that the probe tries. The `ibverbs` crate reaches only the first port of each.

use std::{env, fs};

use ibverbs::{Context, GidEntry};

use crate::Fault;

const ROCE_V2: ibverbs::ibv_gid_type = 2;

pub struct Port {
    pub name: String,
    pub context: Context,
    /// The address of a RoCE port. InfiniBand needs none.
    pub gid_index: Option<u32>,
    pub is_emulated: bool,
}

fn attribute(device: &str, name: &str) -> Option<String> {
    Some(fs::read_to_string(format!("/sys/class/infiniband/{device}/{name}")).ok()?.trim().into())
}

fn is_up(device: &str) -> bool {
    attribute(device, "ports/1/state").is_some_and(|state| state.ends_with(" ACTIVE"))
}

fn is_infiniband(device: &str) -> bool {
    attribute(device, "ports/1/link_layer").is_some_and(|layer| layer == "InfiniBand")
}

/// Opens the adapters that are up, by the order of their names, and names those that are down.
pub fn open() -> Result<(Vec<Port>, Vec<String>), Fault> {
    let none = || Fault::Unsupported("there is no InfiniBand or RoCE adapter".into());
    let devices = ibverbs::devices().map_err(|_| none())?;
    let mut found = Vec::from_iter(devices.iter().filter_map(|it| Some((it.name()?.to_str().ok()?, it))));
    // iWARP and EFA have no queue pairs that connect without a manager.
    found.retain(|(name, _)| attribute(name, "node_type").is_some_and(|kind| kind.ends_with(" CA")));
    found.sort_by_key(|(name, _)| *name);
    if found.is_empty() {
        return Err(none());
    }
    match env::var("WEFT_VERBS_DEVICE").ok().filter(|list| !list.trim().is_empty()) {
        Some(list) => {
            let named = Vec::from_iter(list.split(',').map(|name| name.trim().trim_end_matches(":1")));
            if let Some(port) = named.iter().find(|name| name.contains(':')) {
                return Err(Fault::Unsupported(format!(
                    "the probe cannot use {port}, which is not a first port"
                )));
            }
            found.retain(|(name, _)| named.contains(name));
            if found.is_empty() {
                return Err(format!("there is no adapter {list}, which WEFT_VERBS_DEVICE names").into());
            }
        }
        // Beside InfiniBand, Ethernet serves storage or management.
        None if found.iter().any(|(name, _)| is_infiniband(name) && is_up(name)) => {
            found.retain(|(name, _)| is_infiniband(name));
        }
        None => {}
    }
    let (up, down): (Vec<_>, Vec<_>) = found.into_iter().partition(|(name, _)| is_up(name));
    let down = Vec::from_iter(down.into_iter().map(|(name, _)| String::from(name)));
    if up.is_empty() {
        return Err(format!("the port of {} is down", down.join(" and ")).into());
    }
    let open = |(name, device): (&str, ibverbs::Device)| -> Result<Port, Fault> {
        let context = device.open().map_err(|cause| format!("cannot open {name}: {cause}"))?;
        let gid_index = if is_infiniband(name) { None } else { Some(choose_gid(name, context.gid_table())?) };
        Ok(Port { name: name.into(), context, gid_index, is_emulated: attribute(name, "parent").is_some() })
    };
    Ok((up.into_iter().map(open).collect::<Result<_, _>>()?, down))
}

/// Returns the entry that `WEFT_VERBS_GID_INDEX` names, or else a routable one of RoCE v2, IPv4 first.
fn choose_gid(device: &str, table: &[GidEntry]) -> Result<u32, Fault> {
    let named = env::var("WEFT_VERBS_GID_INDEX").ok().and_then(|index| index.trim().parse::<u32>().ok());
    let rank = |(_, entry): &(usize, &GidEntry)| {
        let is_ipv4 = entry.gid.subnet_prefix() == 0 && entry.gid.interface_id() >> 32 == 0xffff;
        let is_link_local = entry.gid.subnet_prefix() >> 48 == 0xfe80;
        (entry.gid_type != ROCE_V2, !is_ipv4, is_link_local)
    };
    let fits =
        |(_, entry): &(usize, &GidEntry)| entry.port_num == 1 && named.is_none_or(|it| it == entry.gid_index);
    match table.iter().enumerate().filter(fits).min_by_key(rank) {
        Some((place, entry)) if place == entry.gid_index as usize => Ok(entry.gid_index),
        // The crate would panic.
        Some((_, entry)) => Err(Fault::Unsupported(format!(
            "the probe cannot use GID {} of {device}, since an earlier entry is empty",
            entry.gid_index
        ))),
        None => {
            Err(format!("{device} has no such GID; give it an address, or check WEFT_VERBS_GID_INDEX").into())
        }
    }
}
