//! Buffers and reduction functions as a program would have them.

use std::rc::Rc;

use weft_datatype::Span;
use weft_datatype::datatype::Datatype;
use weft_datatype::op::UserFunction;

/// Returns `count` of `datatype` at `origin` in the memory of `owner`, which the caller keeps.
fn view(owner: &Span, origin: usize, count: usize, datatype: &Rc<Datatype>) -> Span {
    let start = owner.region(owner.len()).unwrap().start();
    // SAFETY: the caller keeps the owner, and has made it long enough.
    unsafe { Span::of_user(start.wrapping_add(origin), count, datatype) }.unwrap()
}

/// A buffer of words, adjacent or with a gap after each.
pub struct Words {
    pub span: Span,
    owner: Span,
}

impl Words {
    const GAP: u64 = 0xdead_beef;

    pub fn new(words: impl IntoIterator<Item = u64>, with_gaps: bool) -> Words {
        let stride = 1 + usize::from(with_gaps);
        let bytes: Vec<_> = words
            .into_iter()
            .flat_map(|word| [word, Words::GAP].into_iter().take(stride))
            .flat_map(u64::to_ne_bytes)
            .collect();
        let datatype =
            Datatype::named("MPI_UINT64_T").unwrap().resized(false, 0, 8 * stride as isize).unwrap();
        let owner = Span::from_bytes(&bytes);
        Words { span: view(&owner, 0, bytes.len() / 8 / stride, &datatype), owner }
    }

    /// Returns the words, and checks that the gaps are untouched.
    pub fn read(&self) -> Vec<u64> {
        let all: Vec<_> = self.owner.to_vec().as_chunks().0.iter().copied().map(u64::from_ne_bytes).collect();
        if self.owner.len() == self.span.len() {
            return all;
        }
        assert!(all.iter().skip(1).step_by(2).all(|gap| *gap == Words::GAP), "a gap was written");
        all.into_iter().step_by(2).collect()
    }
}

/// Makes a user's function that assigns whole elements of type `T`, which must be the datatype's C type.
pub fn user_function<T: Copy + 'static>(combine: fn(T, T) -> T) -> UserFunction {
    Box::new(move |left, right, count, _| {
        for (left, right) in
            (0..count).map(|at| (left.cast::<T>().wrapping_add(at), right.cast::<T>().wrapping_add(at)))
        {
            assert!(left.is_aligned() && right.is_aligned());
            // SAFETY: a user's function gets two arrays of `count` elements.
            unsafe { *right = combine(*left, *right) };
        }
    })
}
