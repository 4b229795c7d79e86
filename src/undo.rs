//! `weft remove`, `weft history` and `weft rollback`.

use std::collections::BTreeSet;

use serde::Serialize;
use serde_json::json;
use weft_modules::quote;

use crate::defaults::Notices;
use crate::error::{Error, Result};
use crate::manifest::{Manifest, Variant};
use crate::output::Output;
use crate::prefix::{Prefix, PrefixArg, Record, history};
use crate::select;

#[derive(clap::Args)]
pub struct RemoveArgs {
    /// A variant's name, or STACK/VERSION for all the variants of that version
    #[arg(required = true, value_name = "NAME")]
    names: Vec<String>,
    #[command(flatten)]
    prefix: PrefixArg,
}

pub fn remove(args: RemoveArgs, output: &Output) -> Result<()> {
    let prefix = Prefix::new(&args.prefix.prefix)?;
    let (mut lock, mut manifest) = prefix.lock_installed()?;
    let mut names = BTreeSet::new();
    for name in &args.names {
        names.extend(named(&manifest, name)?);
    }
    let before = manifest.clone();
    let mut transaction = lock.begin();
    for name in &names {
        transaction.swap_folder(&manifest.remove(name)?.path);
    }
    if let Some(name) = select::user_choice().filter(|name| names.contains(name)) {
        return Err(Error::failed(format!("{name} is your own default, so it cannot be removed"))
            .help("first choose another with `weft select NAME`, or none with `weft select --unset`"));
    }
    transaction.commit("remove", &mut manifest)?;
    let notices = Notices::between(&before, &manifest);
    let report = json!({ "removed": names, "defaults": notices.defaults, "reminders": notices.reminders });
    output.report(&report, || {
        String::from_iter(names.iter().map(|name| format!("removed {name}\n"))) + &notices.to_string()
    })
}

fn named(manifest: &Manifest, name: &str) -> Result<Vec<String>> {
    let is_version = |variant: &&Variant| name.split_once('/') == Some((&variant.stack, &variant.version));
    match manifest.variants.iter().filter(is_version).map(|variant| variant.name.clone()).collect::<Vec<_>>()
    {
        names if names.is_empty() => Ok(vec![manifest.variant(name)?.name.clone()]),
        names => Ok(names),
    }
}

#[derive(clap::Args)]
pub struct RollbackArgs {
    /// Go back to how the prefix was after this change of `weft history`
    #[arg(long, value_name = "N")]
    to: Option<u64>,
    #[command(flatten)]
    prefix: PrefixArg,
}

pub fn rollback(args: RollbackArgs, output: &Output) -> Result<()> {
    let prefix = Prefix::new(&args.prefix.prefix)?;
    let Record { undone, restored, changes, .. } = prefix.lock_existing()?.roll_back(args.to)?;
    output.report(&json!({ "undone": undone, "restored": restored, "changes": changes }), || {
        let root = prefix.root().display();
        let summary = match (&undone, restored.unwrap_or_default()) {
            (Some(undone), _) => format!("Undid the last {undone} in {root}. Rolling back again redoes it."),
            (None, 0) => format!("{root} is as it was before change 1."),
            (None, number) => format!("{root} is as it was after change {number}."),
        };
        summary + "\n" + &indented(changes.lines())
    })
}

fn indented(lines: Vec<String>) -> String {
    lines.iter().map(|line| format!("    {line}\n")).collect()
}

/// One change, as outside scripts see it.
#[derive(Serialize)]
struct Listed<'a> {
    number: u64,
    /// Whether `weft rollback --to` takes its number.
    restorable: bool,
    unfinished: bool,
    #[serde(flatten)]
    record: &'a Record,
}

impl Listed<'_> {
    fn text(&self) -> String {
        let Record { time, user, sudo_user, host, command, restored, changes, .. } = self.record;
        let time = time.replace('T', " ").replace('Z', " UTC");
        let host = host.as_ref().map(|host| format!("@{host}")).unwrap_or_default();
        let sudo = sudo_user.as_ref().map(|name| format!(" (sudo by {name})")).unwrap_or_default();
        let command = Vec::from_iter(command.iter().map(|word| quote::sh(word))).join(" ");
        let mut lines = Vec::from_iter(restored.map(|number| format!("back to change {number}")));
        lines.extend(changes.lines());
        if self.unfinished {
            lines.push("not finished: the next command that changes the prefix finishes it".into());
        }
        format!("{}  {time}  {user}{host}{sudo}  {command}\n{}", self.number, indented(lines))
    }
}

pub fn history(args: PrefixArg, output: &Output) -> Result<()> {
    let prefix = Prefix::new(&args.prefix)?;
    let entries = history::entries(&prefix)?;
    if entries.is_empty() {
        prefix.manifest()?;
    }
    let earliest = history::undoable(&entries).first().map(|entry| entry.number - 1);
    let listed = Vec::from_iter(entries.iter().map(|entry| Listed {
        number: entry.number,
        restorable: earliest.is_some_and(|earliest| entry.number >= earliest),
        unfinished: entry.is_unfinished,
        record: &entry.record,
    }));
    output.report(&listed, || {
        let closing = match earliest {
            Some(0) => {
                "\n`weft rollback --to N` goes back to how it was after change N, or with 0 before the first."
                    .into()
            }
            Some(earliest) => format!(
                "\n`weft rollback --to N` goes back to how it was after change N, from {earliest} on."
            ),
            None => format!("{} has no change to undo.", prefix.root().display()),
        };
        String::from_iter(listed.iter().map(Listed::text)) + &closing
    })
}
