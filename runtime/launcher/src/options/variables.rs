//! The variables and MCA parameters by which job scripts steer other launchers. An option beats them.

use std::collections::{BTreeMap, BTreeSet};

use weft_topology::Level;

use super::{Options, seconds};
use crate::Result;
use crate::binding::Width;
use crate::binding::intel::{Domain, Order, Size};
use crate::binding::lists::List;
use crate::hosts::{self, count, shortened};
use crate::mapping::By;

/// How the names of variables that matter start.
pub const STARTS: [&str; 6] = ["I_MPI_", "OMPI_MCA_", "PRTE_MCA_", "HYDRA_", "MPIEXEC_TIMEOUT", "WEFT_"];

/// The variables that draw no notice: those that do not steer a job or are read elsewhere, and those that Slurm exports
/// into every job.
const UNREMARKABLE: [&str; 14] = [
    "I_MPI_ROOT",
    "I_MPI_ONEAPI_ROOT",
    "I_MPI_CC",
    "I_MPI_CXX",
    "I_MPI_FC",
    "I_MPI_F77",
    "I_MPI_F90",
    "I_MPI_HYDRA_BOOTSTRAP",
    "I_MPI_HYDRA_BOOTSTRAP_EXEC",
    "I_MPI_HYDRA_BOOTSTRAP_EXEC_EXTRA_ARGS",
    "I_MPI_HYDRA_RMK",
    "OMPI_MCA_plm_slurm_args",
    "PRTE_MCA_plm_slurm_args",
    "OMPI_MCA_PREFIXES",
];

fn is_foreign(name: &str) -> bool {
    let starts = ["--mca ", "I_MPI_", "OMPI_MCA_", "PRTE_MCA_"];
    starts.iter().any(|start| name.starts_with(start)) && !UNREMARKABLE.contains(&name)
}

/// The variables that have not been read yet. A parameter from the command line is called `--mca NAME`.
struct Unread(BTreeMap<String, String>);

impl Unread {
    /// Takes all of these, and hands the first that is set to `apply`.
    fn take(&mut self, names: &[&str], apply: impl FnOnce(&str) -> Result<()>) -> Result<()> {
        let set = Vec::from_iter(names.iter().filter_map(|name| self.0.remove_entry(*name)));
        set.first()
            .map_or(Ok(()), |(name, value)| apply(value.trim()).map_err(|why| format!("{name}: {why}")))
    }

    /// Does as [`Unread::take`] for an MCA parameter, under the names that Open MPI's releases have given it.
    fn take_mca(&mut self, names: &[&str], apply: impl FnOnce(&str) -> Result<()>) -> Result<()> {
        let sources = ["--mca ", "OMPI_MCA_", "PRTE_MCA_"].iter();
        let names =
            Vec::from_iter(sources.flat_map(|start| names.iter().map(move |name| format!("{start}{name}"))));
        self.take(&Vec::from_iter(names.iter().map(String::as_str)), apply)
    }

    fn take_switch(&mut self, names: &[&str], apply: impl FnOnce() -> Result<()>) -> Result<()> {
        self.take_mca(names, |value| if switch(value)? { apply() } else { Ok(()) })
    }
}

fn switch(text: &str) -> Result<bool> {
    match &*text.to_lowercase() {
        "1" | "on" | "yes" | "y" | "true" | "t" | "enable" | "enabled" => Ok(true),
        "0" | "off" | "no" | "n" | "false" | "f" | "disable" | "disabled" => Ok(false),
        _ => Err(format!("{:?} is neither on nor off", shortened(text))),
    }
}

impl Options {
    /// Applies the environment's `variables`, together with those that the command line sets for the ranks.
    pub(super) fn read_variables(&mut self, mut variables: BTreeMap<String, String>) -> Result<()> {
        // Placement is for the whole job, so a program's own variable counts only if every program has it.
        let of_programs = || self.programs.iter().map(|(own, _)| &own.variables);
        let first = of_programs().next().into_iter().flatten();
        let common = Vec::from_iter(first.filter(|it| of_programs().all(|own| own.contains(it))));
        let apart = of_programs().flatten().filter(|it| !common.contains(it));
        let apart = BTreeSet::from_iter(apart.map(|(name, _)| name.to_string_lossy()));
        let apart = apart.into_iter().filter(|name| is_foreign(name) || name.starts_with("HYDRA_"));
        self.ignored.extend(apart.map(|name| format!("-env {name}")));
        let given = self.global.variables.iter().chain(common);
        variables.extend(
            given.map(|(name, value)| (name.to_string_lossy().into(), value.to_string_lossy().into())),
        );
        variables
            .extend(self.asked.parameters.drain(..).map(|(name, value)| (format!("--mca {name}"), value)));
        variables.retain(|name, value| !value.is_empty() || name.starts_with('-'));
        let mut unread = Unread(variables);

        let by_options = self.binding.clone();
        self.read_open_mpis(&mut unread)?;
        self.read_hydras(&mut unread)?;
        if !self.has_binding() {
            self.read_pinning(&mut unread)?;
        }
        // A rank inherits the list that bound it, and a job that it starts has only the rank's own processors.
        if unread.0.contains_key(weft_pmi::OWN_WORLD_SIZE) && !self.has_hosts() && !self.binding.fits_here() {
            self.binding = by_options;
        }
        let setting = &weft_settings::BIND;
        if unread.0.get(setting.name).is_some_and(|value| value == "none") && !self.binding.is_explicit() {
            self.binding.width = Width::Unbound;
        }
        self.ignored.extend(unread.0.into_keys().filter(|name| is_foreign(name)));
        Ok(())
    }

    fn has_hosts(&self) -> bool {
        self.programs.iter().map(|(own, _)| own).chain([&self.global]).any(|it| !it.hosts.is_empty())
    }

    fn has_binding(&self) -> bool {
        self.binding.is_explicit() || matches!(self.mapping.by, By::File(_))
    }

    fn read_open_mpis(&mut self, unread: &mut Unread) -> Result<()> {
        let has_mapping = self.asked.mapping || self.mapping.by != By::Slot;
        let has_binding = self.has_binding();
        unread.take_mca(
            &["rmaps_default_mapping_policy", "rmaps_base_mapping_policy", "mapby"],
            |policy| {
                // Sites set this so that more ranks than cores run, which they always do.
                if has_mapping || policy.eq_ignore_ascii_case(":oversubscribe") {
                    return Ok(());
                }
                self.asked.as_open_mpi = true;
                self.map_by(policy)
            },
        )?;
        unread.take_mca(
            &["rmaps_default_ranking_policy", "rmaps_base_ranking_policy", "rankby"],
            |policy| {
                if self.asked.ranking { Ok(()) } else { self.rank_by(policy) }
            },
        )?;
        unread.take_mca(
            &["hwloc_default_binding_policy", "hwloc_base_binding_policy", "bindto"],
            |policy| {
                self.asked.as_open_mpi |= !has_binding;
                if has_binding { Ok(()) } else { self.bind_to(policy) }
            },
        )?;
        unread.take_mca(&["rmaps_rank_file_path", "orte_rankfile"], |path| {
            if has_mapping { Ok(()) } else { self.read_rank_file(path.as_ref()) }
        })?;
        unread.take_mca(
            &["hwloc_default_cpu_list", "hwloc_base_cpu_list", "hwloc_base_cpu_set"],
            |list| {
                if self.binding.cpu_list.is_some() { Ok(()) } else { self.map_by(&format!("pe-list={list}")) }
            },
        )?;
        unread.take_mca(&["rmaps_base_cpus_per_proc", "rmaps_base_cpus_per_rank"], |each| {
            if self.binding.cpus_per_rank.is_some() { Ok(()) } else { self.map_by(&format!(":pe={each}")) }
        })?;
        unread.take_switch(&["rmaps_base_oversubscribe"], || Ok(()))?;
        unread.take_switch(&["rmaps_base_no_oversubscribe"], || {
            if self.mapping.oversubscribes.is_some() { Ok(()) } else { self.map_by(":nooversubscribe") }
        })?;
        unread.take_switch(&["rmaps_base_no_schedule_local"], || self.map_by(":nolocal"))?;
        unread.take_switch(&["hwloc_base_use_hwthreads_as_cpus", "hwloc_use_hwthreads_as_cpus"], || {
            self.map_by(":hwtcpus")
        })?;
        unread.take_switch(&["hwloc_base_report_bindings"], || self.display("bindings"))?;
        unread.take_switch(&["rmaps_base_display_map"], || self.display("map"))?;
        unread.take_switch(&["orte_tag_output"], || self.direct_output("tag"))?;
        unread.take_switch(&["orte_timestamp_output"], || self.direct_output("timestamp"))?;
        unread.take_mca(&["ompi_stream_buffering"], |mode| self.buffer_output(mode))?;
        unread.take_mca(&["orte_default_hostfile", "prte_default_hostfile"], |path| {
            // The file that Open MPI installs has only comments.
            let is_unused = self.has_hosts() || path == "none" || hosts::is_blank(path.as_ref());
            if is_unused { Ok(()) } else { self.by_default.read_hosts(path.as_ref()) }
        })
    }

    fn read_hydras(&mut self, unread: &mut Unread) -> Result<()> {
        unread.take(&["HYDRA_HOST_FILE", "I_MPI_HYDRA_HOST_FILE"], |path| {
            if self.has_hosts() { Ok(()) } else { self.global.read_hosts(path.as_ref()) }
        })?;
        unread.take(&["MPIEXEC_TIMEOUT", "I_MPI_JOB_TIMEOUT", "I_MPI_MPIEXEC_TIMEOUT"], |text| {
            self.timeout = self
                .timeout
                .or(seconds(if text == "-1" { "0" } else { text })?.filter(|_| !self.asked.timeout));
            Ok(())
        })?;
        let has_interfaces = unread.0.contains_key(weft_settings::TCP_INTERFACES.name);
        unread.take(&["HYDRA_IFACE"], |name| {
            if !has_interfaces {
                self.set(&weft_settings::TCP_INTERFACES, name);
            }
            Ok(())
        })?;
        unread
            .take(&["HYDRA_BINDING"], |text| if self.has_binding() { Ok(()) } else { self.bind_to(text) })?;
        unread
            .take(&["HYDRA_MAPPING"], |text| if self.asked.mapping { Ok(()) } else { self.map_by(text) })?;
        unread.take(&["HYDRA_MEMBIND"], |text| {
            if self.binding.memory.is_some() { Ok(()) } else { self.bind_memory(text) }
        })?;
        unread.take(
            &["HYDRA_TOPO_DEBUG"],
            |text| if switch(text)? { self.display("bindings") } else { Ok(()) },
        )?;

        // From level 4 on, Intel MPI prints its pinning. The rest of what it prints is about its own library.
        let level = unread.0.get("I_MPI_DEBUG").and_then(|text| text.split(',').next()?.parse::<i32>().ok());
        if level.is_some_and(|level| level == 0 || level.abs() >= 4) {
            self.binding.report |= level != Some(0);
            unread.0.remove("I_MPI_DEBUG");
        }
        let mut respects_slots = true;
        unread.take(&["I_MPI_JOB_RESPECT_PROCESS_PLACEMENT"], |text| {
            respects_slots = switch(text)?;
            Ok(())
        })?;
        unread.take(&["I_MPI_PERHOST"], |text| {
            match text {
                "all" => self.mapping.default_slots = Some((Level::Thread, 1)),
                "allcores" => self.mapping.default_slots = Some((Level::Core, 1)),
                _ if !respects_slots && self.mapping.by == By::Slot => {
                    self.mapping.by = By::Entry(count(text)?)
                }
                _ => self.mapping.default_slots = Some((Level::Host, count(text)?)),
            }
            Ok(())
        })
    }

    fn read_pinning(&mut self, unread: &mut Unread) -> Result<()> {
        let mut pins = true;
        unread.take(&["I_MPI_PIN"], |text| {
            pins = switch(text)?;
            Ok(())
        })?;
        if !pins {
            self.binding.width = Width::Unbound;
            unread.0.retain(|name, _| !name.starts_with("I_MPI_PIN_"));
            return Ok(());
        }
        unread.take(&["I_MPI_PIN_PROCESSOR_EXCLUDE_LIST"], |list| {
            self.binding.excluded = Some(List::parse(list)?);
            Ok(())
        })?;
        unread.take(&["I_MPI_PIN_CELL"], |cell| {
            self.binding.skips_siblings = cell == "core";
            if ["core", "unit"].contains(&cell) { Ok(()) } else { Err("write core or unit".into()) }
        })?;
        unread.take(&["I_MPI_PIN_PROCESSOR_LIST"], |text| self.pin_to_list(text))?;
        if self.has_binding() {
            return Ok(());
        }
        let mut order = None;
        unread.take(&["I_MPI_PIN_ORDER"], |text| {
            order = Some(pin_order(text)?);
            Ok(())
        })?;
        if order.is_some() {
            unread.0.entry("I_MPI_PIN_DOMAIN".into()).or_insert("auto".into());
        }
        unread.take(&["I_MPI_PIN_DOMAIN"], |text| {
            self.binding.width = pin_domain(text, order)?;
            Ok(())
        })
    }

    fn pin_to_list(&mut self, text: &str) -> Result<()> {
        let (set, attributes) =
            text.split_once(':').unwrap_or(if text.contains('=') { ("", text) } else { (text, "") });
        let level = match set {
            "all" => Level::Thread,
            "allcores" | "" => Level::Core,
            "allsocks" | "allsockets" => Level::Socket,
            _ => {
                let sets = List::parse(text)?.each().map(|processor| (processor, 1)).collect();
                self.binding.width = Width::Listed { sets, repeats: true };
                return Ok(());
            }
        };
        let mut order = Order::Compact;
        for attribute in attributes.split(',').filter(|attribute| !attribute.is_empty()) {
            match attribute.strip_prefix("map=") {
                Some(name) => order = pin_order(name)?,
                None => self.ignored.push(format!("{} in I_MPI_PIN_PROCESSOR_LIST", shortened(attribute))),
            }
        }
        self.binding.width = Width::Domain(Domain { size: Size::FirstOf(level), order });
        Ok(())
    }

    /// Reads Intel MPI's `-cpu-bind`: a number of processors for each rank, or `list:` and each rank's own.
    pub(super) fn pin_by_option(&mut self, text: &str) -> Result<()> {
        self.binding.width = match text.strip_prefix("list:") {
            Some(sets) => {
                let sets = sets.split(':').map(|set| Ok((List::parse(set)?, 1)));
                Width::Listed { sets: sets.collect::<Result<_>>()?, repeats: true }
            }
            None => Width::Domain(Domain { size: Size::Processors(count(text)?), order: Order::Compact }),
        };
        Ok(())
    }
}

fn pin_order(text: &str) -> Result<Order> {
    match text {
        "bunch" | "range" => Ok(Order::Bunch),
        "compact" => Ok(Order::Compact),
        "scatter" => Ok(Order::Scatter),
        "spread" => Ok(Order::Spread),
        _ => Err(format!("{:?} is not one of bunch, compact, range, scatter and spread", shortened(text))),
    }
}

fn pin_domain(text: &str, order: Option<Order>) -> Result<Width> {
    if let Some(masks) = text.strip_prefix('[').and_then(|text| text.strip_suffix(']')) {
        let sets = masks.split(',').map(|mask| Ok((processors_of_mask(mask.trim())?, 1)));
        return Ok(Width::Listed { sets: sets.collect::<Result<_>>()?, repeats: true });
    }
    let (size, layout) = text.split_once(':').unwrap_or((text, "compact"));
    let size = match size {
        "omp" => Size::Threads,
        "auto" => Size::Share,
        "core" => Size::Unit(Level::Core),
        "cache1" => Size::Unit(Level::L1),
        "cache2" => Size::Unit(Level::L2),
        "cache3" | "cache" => Size::Unit(Level::L3),
        "numa" => Size::Unit(Level::Numa),
        "socket" | "sock" => Size::Unit(Level::Socket),
        "node" => Size::Unit(Level::Host),
        _ => Size::Processors(count(size).map_err(|_| {
            let known = "omp, auto, core, cache1, cache2, cache3, numa, socket, node or [MASKS]";
            format!("{:?} is not a number, {known}", shortened(size))
        })?),
    };
    let by_layout = match layout {
        "compact" | "platform" => Order::Bunch,
        "scatter" => Order::Scatter,
        _ => return Err(format!("{:?} is not one of compact, platform and scatter", shortened(layout))),
    };
    Ok(Width::Domain(Domain { size, order: order.unwrap_or(by_layout) }))
}

fn processors_of_mask(text: &str) -> Result<List> {
    let digits =
        text.trim_start_matches("0x").trim_start_matches('0').chars().rev().map(|digit| digit.to_digit(16));
    let digits = digits.collect::<Option<Vec<_>>>().filter(|digits| (1..=256).contains(&digits.len()));
    let digits =
        digits.ok_or_else(|| format!("{:?} is not a hexadecimal mask of processors", shortened(text)))?;
    Ok((0..digits.len() as u32 * 4).filter(|bit| digits[*bit as usize / 4] >> (bit % 4) & 1 == 1).collect())
}
