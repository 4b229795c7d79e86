//! Slurm's notation for many hosts, such as `login,rack[1-2]n[08-10,15]`, and for their slots.

use std::ops::RangeInclusive;

/// Text, and the ranges in the brackets after it, each with its least number of digits.
type Piece<'a> = (&'a str, Vec<(RangeInclusive<u32>, usize)>);

struct Pattern<'a> {
    pieces: Vec<Piece<'a>>,
    end: &'a str,
    count: usize,
}

/// Expands a list, and makes no name before it is asked for. It returns `None` if the text is wrong or names more than
/// `most`.
pub fn names(text: &str, most: usize) -> Option<impl Iterator<Item = String>> {
    let mut inside = false;
    let patterns = text.split(|letter| {
        inside = letter == '[' || inside && letter != ']';
        letter == ',' && !inside
    });
    let patterns = patterns.map(str::trim).filter(|pattern| !pattern.is_empty());
    let patterns: Vec<_> = patterns.map(Pattern::parse).collect::<Option<_>>()?;
    patterns.iter().try_fold(most, |room, pattern| room.checked_sub(pattern.count))?;
    Some(patterns.into_iter().flat_map(Pattern::names))
}

impl<'a> Pattern<'a> {
    fn parse(text: &'a str) -> Option<Pattern<'a>> {
        let mut pattern = Pattern { pieces: Vec::new(), end: text, count: 1 };
        while let Some((before, rest)) = pattern.end.split_once('[') {
            let (ranges, after) = rest.split_once(']')?;
            // It is an IPv6 address.
            if ranges.contains(':') {
                break;
            }
            let ranges: Vec<_> = ranges.split(',').map(parse_range).collect::<Option<_>>()?;
            let numbers = ranges.iter().map(|(range, _)| range.size_hint().0).fold(0, usize::saturating_add);
            pattern.pieces.push((before, ranges));
            pattern.end = after;
            pattern.count = pattern.count.saturating_mul(numbers);
        }
        Some(pattern)
    }

    fn names(self) -> impl Iterator<Item = String> {
        let numbers = |(range, width): (RangeInclusive<u32>, usize)| range.map(move |number| (number, width));
        let pieces = self.pieces.into_iter();
        let pieces: Vec<(_, Vec<_>)> =
            pieces.map(|(before, ranges)| (before, ranges.into_iter().flat_map(numbers).collect())).collect();
        (0..self.count).map(move |position| {
            let mut name = String::new();
            let mut period = self.count;
            for (before, numbers) in &pieces {
                period /= numbers.len();
                let (number, width) = numbers[position / period % numbers.len()];
                name += &format!("{before}{number:0width$}");
            }
            name + self.end
        })
    }
}

fn parse_range(text: &str) -> Option<(RangeInclusive<u32>, usize)> {
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    let range = first.parse().ok()?..=last.parse().ok()?;
    (!range.is_empty() && first.len() <= 20).then_some((range, first.len()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranges_expand_in_order_up_to_the_limit() {
        let all: Vec<_> = names("x,r[1-2]n[09-10,7]-ib", 7).unwrap().collect();
        assert_eq!(all, ["x", "r1n09-ib", "r1n10-ib", "r1n7-ib", "r2n09-ib", "r2n10-ib", "r2n7-ib"]);
        let overflowing = "n".to_owned() + &"[0-4294967295]".repeat(3);
        for wrong in ["n[3-1]", "n[1", "n[]", "x,n[1-7]", "n[1-3][1-3]", &overflowing] {
            assert!(names(wrong, 7).is_none(), "{wrong}");
        }
    }
}
