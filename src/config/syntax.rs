//! Says in plain words why a file is not TOML, from what stands on the line that the parser refused.

use std::ops::Range;
use std::str::FromStr;

use toml::de::DeTable;

use crate::error::Error;

/// How many lines up the start of a list or a long text is looked for.
const LONGEST_STATEMENT: usize = 50;

/// Returns the error and its place, for a `text` that does not parse.
pub fn explain(text: &str) -> (Error, Range<usize>) {
    let errors = DeTable::parse_recoverable(text).1;
    let first = errors.iter().min_by_key(|error| error.span().map_or(usize::MAX, |span| span.start));
    let (message, span) =
        first.map_or(("", 0..0), |error| (error.message(), error.span().unwrap_or_default()));
    if message.contains("recurs") {
        return (mistake("lists or tables are nested too deeply", "take out the extra brackets"), span);
    }
    let line = line_at(text, span.start);
    // A statement starts after the last line up to which all is well.
    let starts = std::iter::successors(Some(line.start), |&at| Some(line_at(text, at.checked_sub(1)?).start));
    let start = starts.take(LONGEST_STATEMENT).find(|&at| DeTable::parse(&text[..at]).is_ok());
    let statement = start.unwrap_or(line.start)..line.end;

    if message.starts_with("duplicate") || message.starts_with("cannot extend") {
        return (repetition(&text[..line.start], &text[line], &text[span.clone()]), span);
    }
    let scan = Scan::of(text, statement.start);
    if let Some((error, at)) = scan.fault.filter(|(_, at)| at.start <= line.end) {
        return (error, at);
    }
    let first_line = line_at(text, statement.start);
    let code = text[first_line.start..scan.comment.unwrap_or(usize::MAX).min(first_line.end)].trim();
    let error = if code.starts_with('[') {
        bad_header(code)
    } else if let Some(error) = bad_key(code) {
        error
    } else if let Some(bracket) = scan.unclosed {
        let fix = format!("add the {bracket} that ends it");
        return (mistake(format!("this {} is never closed", noun(bracket)), fix), first_line);
    } else {
        bad_value(code, message, &text[span.clone()])
    };
    (error, span)
}

fn mistake(cause: impl Into<String>, fix: impl Into<String>) -> Error {
    Error::usage(cause).help(fix)
}

fn noun(bracket: char) -> &'static str {
    if bracket == ']' { "list" } else { "table" }
}

fn line_at(text: &str, at: usize) -> Range<usize> {
    let at = text.floor_char_boundary(at);
    text[..at].rfind('\n').map_or(0, |end| end + 1)..text[at..].find('\n').map_or(text.len(), |end| at + end)
}

/// What one statement holds outside its quotes.
#[derive(Default)]
struct Scan {
    /// The first character or quote that cannot be there.
    fault: Option<(Error, Range<usize>)>,
    /// Where its first comment starts.
    comment: Option<usize>,
    /// The bracket that it lacks.
    unclosed: Option<char>,
}

impl Scan {
    fn of(text: &str, mut at: usize) -> Scan {
        let mut scan = Scan::default();
        let mut open = Vec::new();
        while let Some(letter) = text[at..].chars().next() {
            let rest = &text[at..];
            let mut length = Ok(letter.len_utf8());
            match letter {
                '\n' if open.is_empty() => break,
                '"' | '\'' => length = quoted_length(rest),
                '#' => {
                    scan.comment.get_or_insert(at);
                    length = Ok(rest.find(|c: char| c.is_control() && c != '\t').unwrap_or(rest.len()));
                }
                '[' => open.push(']'),
                '{' => open.push('}'),
                ']' | '}' if open.last() == Some(&letter) => _ = open.pop(),
                _ => length = stray(letter).map_or(length, |error| Err((error, 0))),
            }
            match length {
                Ok(length) => at += length,
                Err((error, offset)) => {
                    scan.fault = Some((error, at + offset..text.ceil_char_boundary(at + offset + 1)));
                    return scan;
                }
            }
        }
        Scan { unclosed: open.pop(), ..scan }
    }
}

/// Returns the length of the quoted text that `rest` starts with, or else what is wrong with it and where.
fn quoted_length(rest: &str) -> Result<usize, (Error, usize)> {
    let quote = ["\"\"\"", "'''"].into_iter().find(|long| rest.starts_with(long)).unwrap_or(&rest[..1]);
    let mut letters = rest.char_indices().skip(quote.len());
    while let Some((at, letter)) = letters.next() {
        if rest[at..].starts_with(quote) {
            return Ok(at + quote.len());
        } else if letter == '\n' && quote.len() == 1 {
            break;
        } else if letter == '\\' && quote.starts_with('"') {
            let digits = |count| {
                rest.get(at + 2..at + 2 + count).is_some_and(|it| it.bytes().all(|b| b.is_ascii_hexdigit()))
            };
            let is_escape = match letters.next().map(|(_, next)| next) {
                Some('x') => digits(2),
                Some('u') => digits(4),
                Some('U') => digits(8),
                Some(next) => "btnfre\"\\".contains(next) || quote.len() == 3 && next.is_whitespace(),
                None => false,
            };
            if !is_escape {
                let fix = "put the text in single quotes, where a backslash is just a backslash";
                return Err((mistake("a backslash has a meaning inside double quotes", fix), at));
            }
        } else if let Some(error) = stray(letter).filter(|_| letter.is_ascii_control()) {
            return Err((error, at));
        }
    }
    let line = rest.lines().next().unwrap_or_default();
    if let Some((at, curly)) = line.char_indices().rfind(|(_, letter)| "”’“‘".contains(*letter)) {
        return Err((curly_quote(curly), at));
    }
    let longer = if quote.len() == 1 { "; a text of several lines goes between ''' and '''" } else { "" };
    Err((mistake("this quote is never closed", format!("end the text with {quote}{longer}")), 0))
}

fn curly_quote(quote: char) -> Error {
    mistake(format!("{quote} is a curly quote, as word processors write them"), "type a straight quote: \"")
}

/// What is wrong with `letter` outside quotes, if it is one that only looks right or does not show.
fn stray(letter: char) -> Option<Error> {
    let code = format!("U+{:04X}", u32::from(letter));
    Some(match letter {
        ' ' | '\t' | '\n' => return None,
        '“' | '”' | '„' | '‘' | '’' => curly_quote(letter),
        '\r' => {
            mistake("a line ends in a carriage return alone", "save the file with Unix or Windows line ends")
        }
        _ if letter.is_whitespace() => {
            mistake(format!("this is {code}, not a plain space"), "type a space in its place")
        }
        _ if letter.is_control() || ['\u{200b}', '\u{feff}'].contains(&letter) => {
            mistake(format!("there is an invisible character here, {code}"), "delete it")
        }
        _ => return None,
    })
}

/// Explains that `name` on `line` was already given in `above`.
fn repetition(above: &str, line: &str, name: &str) -> Error {
    let head = |line: &str| line.split(['=', '#']).next().unwrap_or_default().trim().to_owned();
    let lines = Vec::from_iter(above.lines().map(head));
    let is_header = line.trim_start().starts_with('[');
    let mut nearby = lines.iter().enumerate().rev().take_while(|(_, it)| is_header || !it.starts_with('['));
    let earlier = nearby.find(|(_, it)| **it == head(line) || *it == name);
    let first = earlier.map_or(String::new(), |(index, _)| format!(", first on line {}", index + 1));
    if is_header {
        mistake(
            format!("the table {} is given twice{first}", head(line)),
            "put its keys together under one header",
        )
    } else {
        mistake(format!("`{name}` is set twice{first}"), "keep one of the two")
    }
}

fn bad_header(code: &str) -> Error {
    let name = code.trim_start_matches('[').split(']').next().unwrap_or_default().trim();
    let brackets = if code.starts_with("[[") { 2 } else { 1 };
    let header = |name: &str| format!("{}{name}{}", "[".repeat(brackets), "]".repeat(brackets));
    if toml_edit::Key::parse(name).is_err() {
        let example = match name.split_once(['.', ' ', ':', '/']) {
            Some((table, own)) if !own.is_empty() => format!("{table}.{}", toml_edit::Key::new(own.trim())),
            _ => "stack.weft".into(),
        };
        mistake(
            format!("{} cannot head a table", header(name)),
            format!("write it like {}", header(&example)),
        )
    } else if code.matches(']').count() < brackets {
        mistake("this header is never closed", format!("write {}", header(name)))
    } else {
        mistake("something follows this header", format!("put {} on a line of its own", header(name)))
    }
}

/// What is wrong with a line up to its `=`, if anything.
fn bad_key(code: &str) -> Option<Error> {
    if ["<<<<<<<", "=======", ">>>>>>>"].iter().any(|mark| code.starts_with(mark)) {
        return Some(mistake("a merge left its conflict here", "keep one side, and delete the marks"));
    }
    let key = code.split('=').next().unwrap_or_default().trim();
    if code.contains('=') && toml_edit::Key::parse(key).is_ok() {
        return None;
    }
    let word = code.split([':', ' ', '\t', '=']).next().unwrap_or_default();
    Some(if code.starts_with([';', '/']) {
        mistake("this line is no key, header or comment", "start a comment with #")
    } else if code.starts_with(|c: char| c.is_ascii_alphabetic()) && !code.contains('=') {
        mistake(
            format!("there is no = after `{word}`"),
            format!("write {word} = \"…\", or start a comment with #"),
        )
    } else if code.contains('=') && !key.is_empty() {
        mistake(
            format!("`{key}` cannot be a key"),
            "write one word of letters, digits, _ and -, or put it in quotes",
        )
    } else {
        mistake(
            "this line is no key, header or comment",
            "write KEY = \"value\" or [table], or start a comment with #",
        )
    })
}

/// Explains a value that does not parse. `code` is a statement's first line, and `refused` the part of the statement
/// that the parser points at.
fn bad_value(code: &str, message: &str, refused: &str) -> Error {
    let (key, value) = code.split_once('=').map_or((code, ""), |(key, value)| (key.trim(), value.trim()));
    let unquoted = |word: &str, fix: String| match word.to_lowercase().as_str() {
        "true" | "yes" | "on" => {
            mistake(format!("{word} is not a value"), "write true, or put a text in quotes")
        }
        "false" | "no" | "off" => {
            mistake(format!("{word} is not a value"), "write false, or put a text in quotes")
        }
        _ if key == "removal" => {
            mistake(format!("{word} is no date"), "write the year, month and day, such as 2027-06-30")
        }
        _ => mistake(format!("{word} needs quotes"), fix),
    };
    match value.chars().next() {
        None => mistake(format!("`{key}` has no value"), "write one on the same line, or take the key out"),
        Some('=') => mistake(
            "there is one = too many",
            format!("write {key} = {}", value.trim_start_matches(['=', ' '])),
        ),
        Some('[' | '{') if message.starts_with("missing comma") => {
            mistake("a comma is missing", "put one between the items")
        }
        Some('[' | '{') if message.starts_with("extra comma") => {
            mistake("there is one comma too many", "take it out")
        }
        Some('[' | '{')
            if refused.starts_with(|c: char| c.is_alphanumeric() || "/~-".contains(c))
                && (value.starts_with('[') || value.contains('=')) =>
        {
            unquoted(refused, "put each text in quotes of its own".into())
        }
        Some('[') => {
            mistake("this list is not written as one", format!("write it like {key} = [\"one\", \"two\"]"))
        }
        Some('{') => mistake(
            "this table is not written as one",
            format!("write it like {key} = {{ A = \"1\", B = \"2\" }}"),
        ),
        Some('"' | '\'')
            if toml_edit::Value::from_str(&format!("[{value}]")).is_ok() && !value.ends_with(',') =>
        {
            mistake("several values need brackets", format!("write {key} = [{value}]"))
        }
        Some('"' | '\'') => mistake(
            "something follows the closing quote",
            "take it out, or start a comment with #; a text that holds \" goes in single quotes",
        ),
        Some(_) => unquoted(value, format!("write {key} = {}", toml_edit::Value::from(value))),
    }
}
