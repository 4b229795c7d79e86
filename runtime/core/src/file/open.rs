//! Opening and closing, and the collective calls that concern the file as a whole.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs::OpenOptions;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::rc::Rc;
use std::sync::Once;

use super::agreement::{agree, from_first, require_same};
use super::domains::Stripes;
use super::on_host::OnHost;
use super::storage::failure;
use super::{Direction, File, Hints, Shared, Storage, View, hints, site_hints};
use crate::collective::Team;
use crate::comm::Comm;
use crate::errhandler::Errhandler;
use crate::{HandleIndex, Info, Result, ensure};

/// The aggregators on each host, unless a hint says otherwise.
const AGGREGATORS_PER_HOST: usize = 4;
/// MPICH's programs may name the kind of file system before the path.
const PREFIXES: [&str; 11] =
    ["ufs", "nfs", "xfs", "pvfs2", "gpfs", "panfs", "lustre", "daos", "testfs", "ime", "quobyte"];

/// A set of the flags below.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Mode(pub u16);

impl Mode {
    pub const READ_ONLY: u16 = 1 << 0;
    pub const WRITE_ONLY: u16 = 1 << 1;
    pub const READ_WRITE: u16 = 1 << 2;
    pub const CREATE: u16 = 1 << 3;
    pub const EXCLUSIVE: u16 = 1 << 4;
    pub const DELETE_ON_CLOSE: u16 = 1 << 5;
    pub const UNIQUE_OPEN: u16 = 1 << 6;
    pub const SEQUENTIAL: u16 = 1 << 7;
    pub const APPEND: u16 = 1 << 8;
    /// Any bit that MPI does not define.
    pub const UNKNOWN: u16 = 1 << 9;

    /// Whether it has any of `flags`.
    pub fn has(self, flags: u16) -> bool {
        self.0 & flags != 0
    }

    fn check(self) -> Result<()> {
        ensure!(!self.has(Mode::UNKNOWN), Amode, "amode has a bit that is no MPI_MODE_ constant for files");
        ensure!(
            (self.0 & (Mode::READ_ONLY | Mode::WRITE_ONLY | Mode::READ_WRITE)).is_power_of_two(),
            Amode,
            "amode must have exactly one of MPI_MODE_RDONLY, MPI_MODE_WRONLY and MPI_MODE_RDWR"
        );
        ensure!(
            !(self.has(Mode::READ_ONLY) && self.has(Mode::CREATE | Mode::EXCLUSIVE)),
            Amode,
            "MPI_MODE_RDONLY goes with neither MPI_MODE_CREATE nor MPI_MODE_EXCL"
        );
        ensure!(
            !(self.has(Mode::READ_WRITE) && self.has(Mode::SEQUENTIAL)),
            Amode,
            "MPI_MODE_SEQUENTIAL does not go with MPI_MODE_RDWR"
        );
        Ok(())
    }

    pub(super) fn allow(self, direction: Direction) -> Result<()> {
        match direction {
            Direction::Read => {
                ensure!(!self.has(Mode::WRITE_ONLY), Access, "the file was opened with MPI_MODE_WRONLY");
            }
            Direction::Write => {
                ensure!(!self.has(Mode::READ_ONLY), ReadOnly, "the file was opened with MPI_MODE_RDONLY");
            }
        }
        Ok(())
    }

    pub(super) fn allow_random_access(self) -> Result<()> {
        ensure!(
            !self.has(Mode::SEQUENTIAL),
            UnsupportedOperation,
            "the file was opened with MPI_MODE_SEQUENTIAL, which allows only the shared pointer's reads and writes"
        );
        Ok(())
    }
}

/// Splits a name into its prefix, if it has one, and its path.
fn split_name(name: &[u8]) -> (Option<&'static str>, &Path) {
    let split = PREFIXES.iter().find_map(|prefix| {
        let (head, rest) = name.split_at_checked(prefix.len())?;
        head.eq_ignore_ascii_case(prefix.as_bytes()).then_some((Some(*prefix), rest.strip_prefix(b":")?))
    });
    let (prefix, path) = split.unwrap_or((None, name));
    (prefix, Path::new(OsStr::from_bytes(path)))
}

fn remove(path: &Path) -> Result<()> {
    std::fs::remove_file(path).map_err(|cause| failure("delete", path, cause))
}

pub fn delete(name: &[u8]) -> Result<()> {
    remove(split_name(name).1)
}

/// Opens the file on this rank. Only the one that may create it gets `creation`, the hints for that.
fn open_storage(
    name: &[u8],
    mode: Mode,
    coherent: Option<bool>,
    creation: Option<&Info>,
    say: &dyn Fn(&str),
) -> Result<Storage> {
    static REFUSED: Once = Once::new();
    let (prefix, path) = split_name(name);
    let creates = creation.is_some();
    let mut options = OpenOptions::new();
    options.read(!mode.has(Mode::WRITE_ONLY)).write(!mode.has(Mode::READ_ONLY));
    options.create(creates).create_new(creates && mode.has(Mode::EXCLUSIVE));
    options.mode(hints::permissions(creation).unwrap_or(0o666));
    let coherent = coherent.or((prefix == Some("nfs")).then_some(false));
    let (storage, refusal) = Storage::open(path, &mut options, coherent, hints::striping(creation))?;
    if let Some(cause) = refusal {
        REFUSED.call_once(|| {
            say(&format!(
                "Lustre refused the striping hints for {}: {cause}; compare them with what `lfs osts` lists",
                path.display()
            ))
        });
    }
    Ok(storage)
}

/// Gives every rank the layout that rank 0 sees.
async fn share_layout(team: Team<'_>, storage: &Storage) -> Vec<Stripes> {
    let layout = if team.rank == 0 { storage.layout() } else { Vec::new() };
    let pack =
        |it: &Stripes| [it.end, it.size, it.count.unwrap_or(0), it.first_target.map_or(u64::MAX, u64::from)];
    let words = team.share_list(0, layout.iter().flat_map(pack).collect()).await;
    let unpack = |&[end, size, count, first_target]: &[u64; 4]| Stripes {
        end,
        size,
        count: (count > 0).then_some(count),
        first_target: first_target.try_into().ok(),
    };
    words.as_chunks().0.iter().map(unpack).collect()
}

/// Returns the ranks with the hosts taken in turn, and how many of them aggregate by default.
fn spread(hosts: &[u64]) -> (Vec<u32>, usize) {
    let mut seen = BTreeMap::new();
    let turn =
        |(host, rank): (&u64, u32)| (*seen.entry(*host).and_modify(|turn| *turn += 1).or_insert(0), rank);
    let mut turns: Vec<(usize, u32)> = hosts.iter().zip(0..).map(turn).collect();
    turns.sort_unstable();
    let by_default = turns.partition_point(|(turn, _)| *turn < AGGREGATORS_PER_HOST);
    (turns.into_iter().map(|(_, rank)| rank).collect(), by_default)
}

impl File {
    /// Opens a file. `say` is told, on rank 0, of any hints that are wrong.
    pub async fn open(
        comm: &Comm,
        name: &[u8],
        mode: Mode,
        info: Option<&Info>,
        errhandler: Rc<Errhandler>,
        say: &dyn Fn(&str),
    ) -> Result<Rc<File>> {
        comm.require_intra()?;
        let call = comm.next_call();
        let engine = &comm.engine;
        let team = comm.team(&call);
        require_same(team, "amode", mode.0.into()).await?;
        mode.check()?;
        let all_hints = (team.rank == 0).then(|| site_hints::beneath(info, split_name(name).1, say));
        let all_hints = all_hints.as_deref();
        // The program's own value is each rank's, and the site's is rank 0's.
        let of_site = hints::coherent(all_hints).filter(|_| hints::coherent(info).is_none());
        let of_site =
            team.share_words(0, vec![of_site.is_some().into(), (of_site == Some(true)).into()]).await;
        let coherent = hints::coherent(info).or((of_site[0] == 1).then_some(of_site[1] == 1));
        let open = || open_storage(name, mode, coherent, all_hints.filter(|_| mode.has(Mode::CREATE)), say);
        // Rank 0 goes first, since it may have to create the file.
        let mut opened = None;
        let block_size = from_first(team, || opened.insert(open()?).block_size()).await?;
        let storage = agree(team, opened.map_or_else(open, Ok)).await?;
        let layout = share_layout(team, &storage).await;
        let start = if mode.has(Mode::APPEND) { from_first(team, || storage.size()).await? } else { 0 };
        let hosts = team.gather_words((engine.host_of)(engine.rank).into()).await;
        let (candidates, aggregators) = spread(&hosts);
        let shares_host = hosts.len() > 1 && hosts.iter().all(|host| *host == hosts[0]);
        let on_host = if shares_host { OnHost::share(team, start).await } else { None };
        let hints = Hints::new(aggregators, block_size).updated(team, all_hints).await;
        let id = from_first(team, || Ok(Shared::create(engine, start))).await?;
        let comm = comm.derive(id, comm.group.clone(), None);
        comm.make_private();
        let file = Rc::new(File {
            handle: HandleIndex::default(),
            mode,
            errhandler: errhandler.clone().into(),
            name: name.into(),
            storage: Some(Rc::new(storage)).into(),
            view: Rc::new(View::of_bytes()?).into(),
            pointer: start.into(),
            shared: Shared::new(engine.clone(), id, comm.group.peer(0), on_host),
            comm,
            atomic: Cell::new(false),
            hints: hints.into(),
            layout,
            candidates,
            begun: RefCell::default(),
        });
        file.set_errhandler(errhandler);
        Ok(file)
    }

    /// Closes the file, even if it returns an error.
    pub async fn close(&self) -> Result<()> {
        let call = self.comm.next_call();
        let team = self.comm.team(&call);
        let storage = self.storage()?;
        let path = storage.path.clone();
        let deletes = self.mode.has(Mode::DELETE_ON_CLOSE);
        self.shared.settle().await;
        let synced = if deletes { Ok(()) } else { storage.sync() };
        drop((storage, self.storage.take()));
        let synced = agree(team, synced).await;
        self.shared.close();
        if deletes {
            from_first(team, || remove(&path).map(|()| 0)).await?;
        }
        synced
    }

    pub async fn sync(&self) -> Result<()> {
        let call = self.comm.next_call();
        let storage = self.storage()?;
        let synced = agree(self.comm.team(&call), storage.sync()).await;
        storage.distrust_cache();
        synced
    }

    async fn resize(&self, size: i64, change: fn(&Storage, u64) -> Result<()>) -> Result<()> {
        let call = self.comm.next_call();
        let storage = self.storage()?;
        let team = self.comm.team(&call);
        require_same(team, "size", size as u64).await?;
        ensure!(size >= 0, Arg, "size is {size}; it must be zero or more");
        self.mode.allow(Direction::Write)?;
        self.mode.allow_random_access()?;
        agree(team, storage.publish()).await?;
        let change = || change(&storage, size as u64).and_then(|()| storage.publish());
        let changed = from_first(team, || change().map(|()| 0)).await;
        storage.distrust_cache();
        changed.map(drop)
    }

    pub async fn set_size(&self, size: i64) -> Result<()> {
        self.resize(size, Storage::set_size).await
    }

    pub async fn preallocate(&self, size: i64) -> Result<()> {
        self.resize(size, Storage::preallocate).await
    }

    pub async fn set_atomic(&self, atomic: bool) -> Result<()> {
        let call = self.comm.next_call();
        let team = self.comm.team(&call);
        require_same(team, "flag", atomic.into()).await?;
        agree(team, self.storage().and_then(|storage| storage.publish())).await?;
        self.atomic.set(atomic);
        Ok(())
    }
}
