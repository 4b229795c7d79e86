//! Puts values among a stack's site defaults in `weft.toml`, and leaves the rest as it was written.

use std::fs;
use std::path::Path;

use toml_edit::{DocumentMut, Item, Table, TableLike, Value};

use crate::error::{Context, Result};
use crate::files;

const BYTE_ORDER_MARK: &str = "\u{feff}";

pub fn write(path: &Path, stack: &str, values: &[(&str, &str)]) -> Result<()> {
    let path = &path.canonicalize().cannot("find", path)?;
    let permissions = fs::metadata(path).cannot("read", path)?.permissions();
    files::replace(path, with_defaults(&files::read_text(path)?, stack, values).cannot("change", path)?)?;
    fs::set_permissions(path, permissions).cannot("write", path)
}

fn with_defaults(text: &str, stack: &str, values: &[(&str, &str)]) -> Result<String> {
    let body = text.trim_start_matches(BYTE_ORDER_MARK);
    let mut document: DocumentMut = body.replace("\r\n", "\n").parse().context(|| "it is not TOML".into())?;
    let mut table: &mut dyn TableLike = document.as_table_mut();
    for key in ["stack", stack, "env"] {
        if !table.contains_key(key) {
            let mut empty = Table::new();
            empty.set_implicit(true);
            table.insert(key, Item::Table(empty));
        }
        let inner = table.get_mut(key).and_then(Item::as_table_like_mut);
        table = inner.ok_or("it is not a table").context(|| format!("`{key}`"))?;
    }
    for &(name, value) in values {
        match table.get_mut(name).and_then(Item::as_value_mut) {
            Some(old) => {
                let comments = old.decor().clone();
                *old = Value::from(value);
                *old.decor_mut() = comments;
            }
            None => _ = table.insert(name, toml_edit::value(value)),
        }
    }
    let line_end = if body.contains("\r\n") { "\r\n" } else { "\n" };
    Ok(text[..text.len() - body.len()].to_string() + &document.to_string().replace('\n', line_end))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::config::Config;

    #[test]
    fn the_values_arrive_however_the_stack_is_written_and_nothing_is_lost() {
        for text in [
            "# ours\n",
            "\u{feff}# ours\r\n[stack.weft]\r\nfabrics = ['tcp']\r\n\r\n[modules]\r\n",
            "[stack.weft]\nenv = { KEPT = 'é', WEFT_SHM_PIECE_SIZE = '8k' } # ours\n",
            "[stack.weft.env]\nKEPT = 'é'\nWEFT_SHM_PIECE_SIZE = '8k' # ours\n",
            "stack.weft.env.KEPT = 'é' # ours\n",
            "stack = { weft = {} } # ours\n",
        ] {
            let values = [("WEFT_SHM_PIECE_SIZE", "32k"), ("WEFT_SHM_EAGER_LIMIT", "64k")];
            let changed = with_defaults(text, "weft", &values).unwrap();
            let config = Config::parse("weft.toml", &changed, "/".into()).unwrap();
            values.iter().for_each(|(name, value)| assert_eq!(config.stack["weft"].env[*name], *value));
            for kept in ["# ours", "KEPT = 'é'", "fabrics = ['tcp']\r\n", BYTE_ORDER_MARK] {
                assert_eq!(changed.contains(kept), text.contains(kept), "{changed}");
            }
        }
    }
}
