//! The values of `--map-by`, `--rank-by` and `--bind-to`, which Open MPI and Hydra spell alike and read differently.

use weft_topology::Level;

use super::Options;
use crate::Result;
use crate::binding::devices::Devices;
use crate::binding::lists::List;
use crate::binding::{Deal, Overload, Ranking, Width};
use crate::hosts::{count, shortened};
use crate::mapping::rank_file::RankFile;
use crate::mapping::{By, Listing};

/// Whether `word` starts `whole`, which is enough for Open MPI's qualifiers.
pub fn abbreviates(word: &str, whole: &str) -> bool {
    word.len() >= 3 && whole.starts_with(word)
}

/// Reads the name of a unit. A refusal also lists `others`, the further words that the option takes.
fn level(name: &str, others: &str) -> Result<Level> {
    const NAMES: &str = "hwthread, core, l1cache, l2cache, l3cache, numa, socket and machine";
    Ok(match name {
        "machine" | "board" => Level::Host,
        "socket" | "package" | "skt" => Level::Socket,
        "numa" | "numanode" => Level::Numa,
        "l3cache" | "l3dcache" | "l3ucache" => Level::L3,
        "l2cache" | "l2dcache" | "l2ucache" => Level::L2,
        "l1cache" | "l1dcache" | "l1ucache" | "l1icache" => Level::L1,
        "core" => Level::Core,
        "hwthread" | "thread" => Level::Thread,
        _ => return Err(format!("{:?} is not one of {others}, {NAMES}", shortened(name))),
    })
}

/// Splits a value at colons and commas, in lower case. A file's name and a CPU list stay as they are.
fn fields(text: &str) -> Vec<String> {
    let split = |field: &str| match field.split_once('=') {
        Some((key, value)) if ["file", "pe-list"].contains(&&*key.to_lowercase()) => {
            vec![format!("{}={value}", key.to_lowercase())]
        }
        _ => field.split(',').map(str::to_lowercase).collect(),
    };
    text.split(':').flat_map(split).collect()
}

impl Options {
    /// Notes a mapping that only Open MPI has.
    pub(super) fn follow_open_mpi(&mut self) {
        self.mapping.in_blocks = true;
        self.mapping.counts_cpus = true;
    }

    pub(super) fn map_by(&mut self, text: &str) -> Result<()> {
        let fields = fields(text);
        let mut fields = fields.iter().map(String::as_str).peekable();
        let policy = fields.next_if(|first| !first.contains('=')).unwrap_or_default();
        self.asked.mapping |= !policy.is_empty();
        match policy {
            "" | "rankfile" => {}
            "slot" => self.follow_open_mpi(),
            "node" => {
                self.mapping.choose(By::Node);
                self.follow_open_mpi();
            }
            "seq" => self.mapping.choose(By::Line),
            "ppr" => {
                let each = count(fields.next().unwrap_or_default())?;
                let unit = fields.next().unwrap_or_default();
                let level = if unit == "node" { Level::Host } else { level(unit, "node")? };
                self.mapping.choose(By::Unit(level, each));
                self.binding.deal =
                    (level != Level::Host).then_some(Deal::Each(level, each)).or(self.binding.deal);
                self.follow_open_mpi();
            }
            // Hydra lets a device's binding say everything.
            _ if Devices::parse(policy).is_some() => return Ok(()),
            unit => {
                let each = fields.next_if(|field| field.starts_with(|it: char| it.is_ascii_digit()));
                let level = level(unit, "slot, node, seq, ppr, rankfile")?;
                self.binding.deal = Some(Deal::InTurn(level, each.map_or(Ok(1), count)?));
            }
        }
        for qualifier in fields {
            self.qualify_mapping(policy, qualifier)?;
        }
        if policy == "rankfile" && !matches!(self.mapping.by, By::File(_)) {
            return Err("name the file, as in rankfile:FILE=ranks".into());
        }
        Ok(())
    }

    fn qualify_mapping(&mut self, policy: &str, qualifier: &str) -> Result<()> {
        let is = |whole| abbreviates(qualifier, whole);
        match qualifier.split_once('=') {
            Some(("pe", each)) => self.binding.cpus_per_rank = Some(count(each)?),
            Some(("pe-list", list)) => self.binding.cpu_list = Some((List::parse(list)?, false)),
            Some(("file", path)) if policy == "rankfile" => self.read_rank_file(path.as_ref())?,
            Some(("file", path)) if policy == "seq" => self.global.read_hosts(path.as_ref())?,
            None if is("oversubscribe") => {
                // This qualifier says nothing about how many slots a host has.
                self.mapping.oversubscribes = Some(true);
                self.mapping.in_blocks = true;
                return Ok(());
            }
            None if is("nooversubscribe") => self.mapping.oversubscribes = Some(false),
            None if is("nolocal") => {
                self.mapping.skips_this_host = true;
                return Ok(());
            }
            None if is("span") => self.mapping.spans = true,
            None if is("hwtcpus") => self.binding.counts_threads = true,
            None if is("corecpus") => self.binding.counts_threads = false,
            None if is("ordered") => self.order_cpu_list()?,
            None if is("inherit") || is("noinherit") => self.ignored.push(format!("--map-by :{qualifier}")),
            _ => {
                return Err(format!(
                    "{:?} is not one of PE=N, PE-LIST=CPUS, ORDERED, SPAN, HWTCPUS, CORECPUS, NOLOCAL, \
                     OVERSUBSCRIBE and NOOVERSUBSCRIBE",
                    shortened(qualifier)
                ));
            }
        }
        self.follow_open_mpi();
        Ok(())
    }

    pub(super) fn read_rank_file(&mut self, path: &std::path::Path) -> Result<()> {
        self.mapping.by = By::File(RankFile::read(path)?);
        self.asked.mapping = true;
        Ok(())
    }

    fn order_cpu_list(&mut self) -> Result<()> {
        let (_, is_ordered) = self.binding.cpu_list.as_mut().ok_or("ORDERED needs a CPU list before it")?;
        *is_ordered = true;
        Ok(())
    }

    /// Reads the value of `--rank-by`. Open MPI 4 also names a unit, with `:span` or `:fill` after it.
    pub(super) fn rank_by(&mut self, text: &str) -> Result<()> {
        let text = text.to_lowercase();
        self.binding.ranking = match text.split_once(':').unwrap_or((&text, "")) {
            ("slot", "") => Ranking::Slot,
            ("node", "") => Ranking::Node,
            ("fill", "") => Ranking::Fill,
            ("span", "") => Ranking::Span,
            (unit, qualifier) => match (level(unit, "slot, node, fill, span")?, qualifier) {
                (level, "") => Ranking::Across(level),
                (_, "fill") => Ranking::Fill,
                (_, "span") => Ranking::Span,
                _ => return Err(format!("{:?} is neither span nor fill", shortened(qualifier))),
            },
        };
        self.asked.ranking = true;
        self.follow_open_mpi();
        Ok(())
    }

    pub(super) fn bind_to(&mut self, text: &str) -> Result<()> {
        let text = text.to_lowercase();
        if let Some(sets) = text.strip_prefix("user:") {
            let set = |text: &str| {
                let (list, times) = text.split_once('x').unwrap_or((text, "1"));
                Ok((List::parse(list)?, count(times)?))
            };
            self.binding.width =
                Width::Listed { sets: sets.split(',').map(set).collect::<Result<_>>()?, repeats: false };
            return Ok(());
        } else if let Some(devices) = Devices::parse(&text) {
            self.binding.width = Width::Near(devices?);
            return Ok(());
        }
        let mut fields = text.split([':', ',']).peekable();
        self.binding.width = match fields.next().unwrap_or_default() {
            "none" => Width::Unbound,
            "rr" => Width::Processor,
            // The list may follow, so this is settled last.
            "cpu-list" | "cpulist" => Width::FairShare,
            unit => {
                let each = fields.next_if(|field| field.starts_with(|it: char| it.is_ascii_digit()));
                Width::Units(level(unit, "none, rr, user:LIST, gpu")?, each.map_or(Ok(1), count)?)
            }
        };
        for qualifier in fields {
            let is = |whole| abbreviates(qualifier, whole);
            match qualifier {
                _ if is("overload-allowed") => self.binding.overload = Overload::Allowed,
                _ if is("no-overload") => self.binding.overload = Overload::Refused,
                _ if is("report") => self.binding.report = true,
                _ if is("ordered") => self.asked.ordered_cpu_list = true,
                _ if is("if-supported") => {}
                _ => {
                    let known = "a number, overload-allowed, no-overload, if-supported, ordered or report";
                    return Err(format!("{:?} is not {known}", shortened(qualifier)));
                }
            }
            self.asked.as_open_mpi = true;
        }
        Ok(())
    }

    /// Decides whose reading applies, and fills in that launcher's defaults.
    pub(super) fn settle_placing(&mut self) -> Result<()> {
        if self.asked.ordered_cpu_list {
            self.order_cpu_list()?;
        }
        let mut lists = self.programs.iter().map(|(own, _)| own).chain([&self.global]);
        let has_own_list =
            lists.any(|list| matches!(list.listing, Listing::OpenMpiList | Listing::OpenMpiFile));
        let binding = &mut self.binding;
        let mapping = &self.mapping;
        let has_count = matches!(binding.width, Width::Units(_, 2..))
            || matches!(binding.deal, Some(Deal::InTurn(_, 2..)));
        let is_open_mpi = mapping.counts_cpus
            || !has_count && (self.asked.as_open_mpi || mapping.in_blocks || has_own_list);

        match (&mapping.by, &binding.width) {
            (By::File(_), Width::Unbound) => {}
            (By::File(file), _) => {
                binding.width = Width::Slots(file.lines.iter().map(|it| it.slots.clone()).collect())
            }
            (_, &Width::Units(level, each)) if is_open_mpi => {
                if each > 1 && level < Level::Core {
                    return Err(
                        "--bind-to: beside Open MPI's options, only cores and hwthreads take a number".into(),
                    );
                }
                binding.width = Width::Unit(level);
                binding.cpus_per_rank = binding.cpus_per_rank.or((each > 1).then_some(each));
                if !self.asked.mapping && binding.cpus_per_rank.is_none() {
                    binding.deal = Some(Deal::InTurn(level, 1));
                }
            }
            _ => {}
        }
        // With no word on binding, mapping by core leaves each rank its share of the host.
        if !binding.is_explicit()
            && matches!(binding.deal, Some(Deal::InTurn(level, _)) if level >= Level::Core)
        {
            binding.counts_threads = binding.cpu() == Level::Thread;
            binding.deal = None;
        }
        if !self.asked.ranking {
            binding.ranking = match binding.deal {
                _ if mapping.deals_singly => Ranking::Node,
                Some(Deal::InTurn(..)) if mapping.spans => Ranking::Span,
                Some(Deal::InTurn(..)) if is_open_mpi => Ranking::Fill,
                _ => Ranking::Slot,
            };
        }
        binding.quiet = self.quiet;
        // Only whole hosts can be numbered in another order than the list's.
        if let (&By::Entry(each), Ranking::Node | Ranking::Span) = (&mapping.by, binding.ranking) {
            self.mapping.by = By::Unit(Level::Host, each);
        }
        Ok(())
    }
}
