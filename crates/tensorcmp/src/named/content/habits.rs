//! Mistakes that a port makes alike in every layer. The values take them for conventions, so the
//! names and the other tensors must show them up. Each is then paired as it should be, and fails.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::{
    candidate::Candidate,
    link::Link,
    words::{is_embedding, words},
};
use crate::rules::{Cut, Template};

/// Under each word of its name, a link is tried against this many others.
const MOST_RIVALS: usize = 16;

/// One of these in the wrong place is a fault.
const UNAMBIGUOUS: [&str; 3] = ["q", "k", "v"];

/// One of these is only worth a note. TensorRT-LLM's `gate` is Hugging Face's `up_proj`.
const AMBIGUOUS: [&str; 2] = ["gate", "up"];

/// A name such as `qkv` or `gate_up` says in what order its parts lie.
pub(super) fn hold_parts_to_the_name(candidate: &mut Candidate) {
    if candidate.parts.len() < 2 || !candidate.score.is_telling {
        return;
    }
    let spelled = words(candidate.holder.item(0).name);
    let parts = Vec::from_iter(candidate.parts.iter().map(|part| words(part.item(0).name)));
    let place = |own: &Vec<String>| {
        spelled.iter().position(|word| {
            word.starts_with(char::is_alphabetic)
                && own.contains(word)
                && parts.iter().filter(|part| part.contains(word)).count() == 1
        })
    };
    let Some(places) = parts.iter().map(place).collect::<Option<Vec<_>>>() else { return };
    if !places.is_sorted() {
        let found = Vec::from_iter(places.iter().map(|&place| &spelled[place][..])).join(", ");
        candidate.note = Some(format!("the values lie in the order {found}, against the name"));
        let mut sorted = Vec::from_iter(places.into_iter().zip(candidate.parts.drain(..)));
        sorted.sort_by_key(|(place, _)| *place);
        candidate.parts.extend(sorted.into_iter().map(|(_, part)| part));
    }
}

/// The words of a link's names, in actual and in expected.
type Spelling = [BTreeSet<String>; 2];

/// Two links of one shape exchange their partners if each name is then plainly nearer to its partner's.
/// So `key` goes with `k_proj`, even if it holds V and `value` holds K.
pub(super) fn hold_partners_to_their_names(links: &mut [Link]) {
    let mut spelled = Vec::from_iter(links.iter().map(|link| spelling(link).unwrap_or_default()));
    for [x, y] in rivals(links, &spelled) {
        let own = [&spelled[x], &spelled[y]];
        // The words that tell the one's name from the other's in actual, and the `j`-th's in expected.
        let shared = |i: usize, j: usize| {
            let words = own[i][0].difference(&own[1 - i][0]);
            Vec::from_iter(words.filter(|&w| own[j][1].contains(w) && !own[1 - j][1].contains(w)))
        };
        let crossed = [shared(0, 1), shared(1, 0)];
        if crossed[0].len() + crossed[1].len() <= shared(0, 0).len() + shared(1, 1).len() {
            continue;
        }
        let has = |list: &[&str]| crossed.iter().flatten().any(|word| list.contains(&&word[..]));
        let [first, second] = links.get_disjoint_mut([x, y]).expect("no link is its own rival");
        if crossed.iter().all(|words| !words.is_empty()) || has(&UNAMBIGUOUS) {
            for link in [&mut *first, &mut *second] {
                let found = link.names[1][0][0];
                link.note
                    .get_or_insert(format!("the values are those of {found}, against the names"));
            }
            std::mem::swap(&mut first.names[1], &mut second.names[1]);
            let [first, second] = spelled.get_disjoint_mut([x, y]).expect("as above");
            std::mem::swap(&mut first[1], &mut second[1]);
        } else if has(&AMBIGUOUS) {
            let other = second.names[1][0][0];
            first
                .note
                .get_or_insert(format!("the name suggests {other}, but the values have decided"));
        }
    }
}

/// Links of one shape, where a word is only in the first's name in actual and the second's in expected.
fn rivals(links: &[Link], spelled: &[Spelling]) -> BTreeSet<[usize; 2]> {
    let keys = |k: usize, side: usize| {
        let (link, words) = (&links[k], spelled[k][side].difference(&spelled[k][1 - side]));
        words.map(move |word| (word, link.names[0][0].len(), &link.shape, link.stacks))
    };
    let mut in_expected = HashMap::<_, Vec<_>>::new();
    for k in 0..links.len() {
        keys(k, 1).for_each(|key| in_expected.entry(key).or_default().push(k));
    }
    let others = |key| in_expected.get(&key).into_iter().flatten().take(MOST_RIVALS);
    (0..links.len()).flat_map(|x| keys(x, 0).flat_map(others).map(move |&y| [x, y])).collect()
}

/// Without the layers' numbers. `None` for a fusion, and where the values have not decided.
fn spelling(link: &Link) -> Option<Spelling> {
    let of_side = |names: &[Vec<&str>]| {
        let [names] = names else { return None };
        let cuts = Vec::from_iter(names.iter().map(|name| Cut::of(name)));
        let last = cuts.last()?;
        let varies =
            |k| cuts.iter().any(|x| x.words == last.words && x.digits[k] != last.digits[k]);
        let name = Template::of(last, |k| varies(k).then(String::new)).to_string();
        Some(words(&name).into_iter().collect())
    };
    link.score.is_telling.then_some(())?;
    Some([of_side(&link.names[0])?, of_side(&link.names[1])?])
}

/// No shape shows that a square matrix was not transposed. So square matrices go the way of all the
/// others whose names end as theirs do. Those of the layers look only to the layers.
pub(super) fn hold_squares_to_the_rest(links: &mut [Link]) {
    let ending = |link: &Link| {
        let name = link.names[0][0][0];
        name.rsplit(['.', '/']).next().unwrap_or(name).replace(|c: char| c.is_ascii_digit(), "")
    };
    let is_layers = |link: &Link| link.names[0][0].len() > 1;
    // No framework transposes a table that it looks rows up in.
    let matrices = |link: &Link| {
        let is_table = || link.names.iter().any(|names| is_embedding(names[0][0]));
        link.matrices.filter(|_| is_layers(link) || !is_table())
    };
    let mut ways = HashMap::<_, HashSet<bool>>::new();
    for link in links.iter() {
        if let Some(own) = matrices(link).filter(|own| !own.are_square) {
            for among_layers in [false, is_layers(link)] {
                ways.entry((ending(link), among_layers)).or_default().insert(own.are_transposed);
            }
        }
    }
    for link in links {
        let Some(own) = matrices(link).filter(|own| own.are_square) else { continue };
        let key = (ending(link), is_layers(link));
        if ways.get(&key).is_some_and(|ways| !ways.contains(&own.are_transposed)) {
            let [found, usual] = if own.are_transposed {
                ["only if transposed", "none"]
            } else {
                ["only as they are", "each"]
            };
            link.note = Some(format!(
                "these square matrices agree {found}, but {usual} of the other {:?} matrices is \
                 transposed",
                key.0
            ));
            link.turn();
        }
    }
}
