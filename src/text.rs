//! Lays text out in columns, and keeps it from being read as Markdown.

use textwrap::core::display_width;
use textwrap::{Options, WordSeparator, WordSplitter};

pub const WIDTH: usize = 80;
const GAP: &str = "  ";

/// Returns text without the control characters that would steer a terminal or break a package's header.
pub fn printable(text: &str) -> String {
    text.replace('\t', " ").replace(|letter: char| letter.is_control() && letter != '\n', "")
}

/// Lines of at most `width` columns. The text's own line breaks are kept.
pub fn wrap(text: &str, width: usize) -> Vec<String> {
    let options = Options::new(width)
        .word_separator(WordSeparator::AsciiSpace)
        .word_splitter(WordSplitter::NoHyphenation);
    textwrap::wrap(printable(text).trim(), options).iter().map(|line| line.trim_end().to_owned()).collect()
}

/// Wraps `text` after `marker`, with later lines under its start.
pub fn hanging(marker: &str, text: &str) -> String {
    let lines = wrap(text, WIDTH - marker.len());
    let margins = std::iter::once(marker.to_owned()).chain(std::iter::repeat(" ".repeat(marker.len())));
    margins
        .zip(lines)
        .map(|(margin, line)| (margin + &line).trim_end().to_owned())
        .collect::<Vec<_>>()
        .join("\n")
}

pub fn underlined(title: &str, rule: &str) -> String {
    let lines = wrap(title, WIDTH);
    format!(
        "{}\n{}",
        lines.join("\n"),
        rule.repeat(lines.iter().map(|line| display_width(line)).max().unwrap_or(0))
    )
}

/// Breaks a long command so that a shell still reads the same words.
pub fn fold_command(command: &str) -> String {
    let mut folded = String::new();
    let mut column = 0;
    let mut quoted = false;
    let mut escaped = false;
    if display_width(command) <= WIDTH {
        return command.into();
    }
    for letter in command.chars() {
        if column >= WIDTH - 4 && !escaped {
            folded.push_str(if quoted { "'\\\n'" } else { "\\\n" });
            column = quoted.into();
        }
        quoted ^= letter == '\'' && !escaped;
        escaped = letter == '\\' && !quoted && !escaped;
        column += display_width(letter.encode_utf8(&mut [0; 4]));
        folded.push(letter);
    }
    folded
}

/// Returns a table whose first row is its heading. Wide columns wrap, at spaces while any can.
pub fn table(rows: &[Vec<String>]) -> String {
    let columns = 0..rows.first().map_or(0, Vec::len);
    let widest = |column: usize, separators: &[char]| {
        rows.iter().flat_map(|row| row[column].split(separators)).map(display_width).max().unwrap_or(0).max(1)
    };
    let mut widths: Vec<_> = columns.clone().map(|column| widest(column, &['\n'])).collect();
    let words: Vec<_> = columns.clone().map(|column| widest(column, &['\n', ' '])).collect();
    while widths.iter().sum::<usize>() + GAP.len() * widths.len() > WIDTH {
        let column = columns.clone().max_by_key(|&column| (widths[column] > words[column], widths[column]));
        widths[column.unwrap_or(0)] -= 1;
    }

    let rule: Vec<_> = widths.iter().map(|&width| "-".repeat(width)).collect();
    let mut lines = Vec::new();
    for row in rows.iter().take(1).chain([&rule]).chain(rows.iter().skip(1)) {
        let cells: Vec<_> = row.iter().zip(&widths).map(|(cell, &width)| wrap(cell, width)).collect();
        for index in 0..cells.iter().map(Vec::len).max().unwrap_or(0) {
            let padded = cells.iter().zip(&widths).map(|(cell, width)| {
                let text = cell.get(index).map_or("", String::as_str);
                format!("{GAP}{text}{}", " ".repeat(width.saturating_sub(display_width(text))))
            });
            lines.push(padded.collect::<String>().trim_end().to_owned());
        }
    }
    lines.join("\n")
}

/// Returns one line of Markdown that shows `text` as it stands. Braces are escaped for the site generators that would
/// expand them.
pub fn markdown(text: &str) -> String {
    let text = printable(text);
    let text = text.trim();
    let list_number = text.bytes().take_while(u8::is_ascii_digit).count();
    let mut escaped = String::new();
    for (at, letter) in text.char_indices() {
        let inside_word = || {
            text[..at].ends_with(char::is_alphanumeric) && text[at + 1..].starts_with(char::is_alphanumeric)
        };
        match letter {
            '\n' => escaped.push_str("<br>"),
            '<' => escaped.push_str("&lt;"),
            '&' => escaped.push_str("&amp;"),
            '_' if inside_word() => escaped.push(letter),
            '\\' | '`' | '*' | '_' | '[' | ']' | '{' | '}' | '|' | '#' | '~' | '$' => {
                escaped.extend(['\\', letter])
            }
            '>' | '-' | '+' | '=' if at == 0 => escaped.extend(['\\', letter]),
            '.' | ')' if at == list_number && !text[at + 1..].starts_with(char::is_alphanumeric) => {
                escaped.extend(['\\', letter]);
            }
            _ => escaped.push(letter),
        }
    }
    escaped
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn fits(text: &str) -> bool {
        text.lines().all(|line| display_width(line) <= WIDTH)
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(4), ..ProptestConfig::default() })]

        #[test]
        fn tables_fit_and_lose_nothing(cells in prop::collection::vec("[a-zé漢 \n]{0,120}", 8)) {
            let laid_out = table(&[cells[..4].to_vec(), cells[4..].to_vec()]);
            let letters = |text: &str| text.chars().filter(|letter| letter.is_alphabetic()).count();
            prop_assert!(fits(&laid_out), "{laid_out}");
            prop_assert_eq!(letters(&laid_out), letters(&cells.concat()));
        }

        #[test]
        fn folded_commands_keep_their_words(words in prop::collection::vec("[a-z' /é]{1,70}", 1..4)) {
            let quoted: Vec<_> = words.iter().map(|word| format!("'{}'", word.replace('\'', r"'\''"))).collect();
            let folded = fold_command(&quoted.join(" "));
            prop_assert!(fits(&folded), "{folded}");
            prop_assert_eq!(shlex::split(&folded), Some(words));
        }
    }

    #[test]
    fn markdown_markup_stays_text() {
        assert_eq!(
            markdown("<b>{{x}}</b>\n# _a_ MPI_Send|"),
            r"&lt;b>\{\{x\}\}&lt;/b><br>\# \_a\_ MPI_Send\|"
        );
        assert_eq!(markdown("1. [a](b)"), r"1\. \[a\](b)");
        assert_eq!(markdown("1.2.0"), "1.2.0");
    }
}
