//! oneDNN's layout tags: `nhwc`, `nChw8c`, `aBx16b`, `OIhw4i16o4i`.

use super::layout::Axis;

const MAX_RANK: usize = 12;

/// The letters of each family of named tags in logical order, and those that a tag must have.
const FAMILIES: [(&str, &str); 6] = [
    ("goidhw", "goi"),
    ("oidhw", "oi"),
    ("ncdhw", "nc"),
    ("tnc", "tn"),
    ("ldnc", "ldnc"),
    ("ldigo", "ldo"),
];

/// One axis of the buffer that a tag describes.
#[derive(Clone, Copy)]
struct Item {
    /// In lower case.
    letter: u8,
    role: Role,
}

#[derive(Clone, Copy, PartialEq)]
enum Role {
    Whole,
    /// An upper-case letter: the dimension counted in whole blocks.
    Blocked,
    Block(usize),
}

impl Item {
    fn dimension(self) -> usize {
        usize::from(self.letter - b'a')
    }

    fn is_block(self) -> bool {
        matches!(self.role, Role::Block(_))
    }
}

/// The axes of a tensor laid out by `tag`, and the bits that its buffer takes with padding.
pub(super) fn resolve(
    tag: &str,
    shape: &[usize],
    element_bits: usize,
) -> Result<(Vec<Axis>, usize), String> {
    let mut items = split(tag)?;
    if items.iter().any(|item| item.letter == b'x') {
        expand_wildcard(&mut items, shape.len())?;
    } else {
        rename_family(&mut items);
    }
    check(&items, shape.len())?;
    place(&items, shape, element_bits).ok_or_else(|| "the padded size overflows".into())
}

fn split(tag: &str) -> Result<Vec<Item>, String> {
    if matches!(tag, "" | "any" | "undef") {
        return Err("it names no layout".into());
    }
    let item = |text: &str| {
        let letter = text.bytes().last().filter(u8::is_ascii_alphabetic);
        let letter = letter.ok_or("it must end in a letter")?;
        let role = match &text[..text.len() - 1] {
            "" if letter.is_ascii_uppercase() => Role::Blocked,
            "" => Role::Whole,
            size => match size.parse() {
                Ok(n @ 1..) if letter.is_ascii_lowercase() && !size.starts_with('+') => {
                    Role::Block(n)
                }
                _ => {
                    return Err(format!("{text:?} is not a positive size and a lower-case letter"));
                }
            },
        };
        Ok(Item { letter: letter.to_ascii_lowercase(), role })
    };
    tag.split_inclusive(|c: char| c.is_ascii_alphabetic()).map(item).collect()
}

/// Replaces `x` with the dimensions that the tag leaves out, and drops those beyond the rank.
fn expand_wildcard(items: &mut Vec<Item>, rank: usize) -> Result<(), String> {
    let (wildcards, named): (Vec<Item>, Vec<Item>) = items.iter().partition(|i| i.letter == b'x');
    if !matches!(wildcards[..], [Item { role: Role::Whole, .. }]) {
        return Err("x may appear once, in lower case and without a size".into());
    }
    if let Some(stray) = named.iter().find(|item| item.dimension() >= MAX_RANK) {
        return Err(format!("beside x, letters go from a to l, not {}", stray.letter as char));
    }
    // A lone x stands for every dimension.
    let first = named.iter().map(|item| item.dimension().max(1) + 1).max().unwrap_or(0);
    let rest = (first..MAX_RANK).map(|k| Item { letter: b'a' + k as u8, role: Role::Whole });
    let at = items.iter().take_while(|item| item.letter != b'x').count();
    items.splice(at..=at, rest);
    items.retain(|item| item.dimension() < rank);
    Ok(())
}

fn rename_family(items: &mut [Item]) {
    let used = |letter: u8| items.iter().any(|item| item.letter == letter);
    let family = FAMILIES.iter().find(|(letters, required)| {
        required.bytes().all(used) && items.iter().all(|i| letters.as_bytes().contains(&i.letter))
    });
    let Some((letters, _)) = family else { return };
    let present: Vec<u8> = letters.bytes().filter(|&letter| used(letter)).collect();
    for item in items {
        item.letter = b'a' + present.iter().take_while(|&&l| l != item.letter).count() as u8;
    }
}

fn check(items: &[Item], rank: usize) -> Result<(), String> {
    let (leading, blocks) = items.split_at(items.iter().take_while(|i| !i.is_block()).count());
    if !blocks.iter().all(|item| item.is_block()) {
        return Err("every dimension must come before the first block".into());
    }
    if leading.len() != rank || rank > MAX_RANK {
        return Err(format!("it has {} dimensions, and the shape has {rank}", leading.len()));
    }
    if !(0..rank).all(|k| leading.iter().any(|item| item.dimension() == k)) {
        return Err("it is no named layout, and its letters do not run from a, once each".into());
    }
    let blocked = || leading.iter().filter(|item| item.role == Role::Blocked);
    if !blocked().all(|item| blocks.iter().any(|block| block.letter == item.letter)) {
        return Err("an upper-case letter has no block".into());
    }
    if !blocks.iter().all(|block| blocked().any(|item| item.letter == block.letter)) {
        return Err("a block has no upper-case letter".into());
    }
    Ok(())
}

/// Gives each item its stride, from the innermost outwards.
fn place(items: &[Item], shape: &[usize], element_bits: usize) -> Option<(Vec<Axis>, usize)> {
    let mut axes: Vec<Axis> = shape.iter().map(|&extent| Axis::plain(extent, 0)).collect();
    let mut stride = element_bits as isize;
    for item in items.iter().rev() {
        let axis = &mut axes[item.dimension()];
        let extent = if let Role::Block(size) = item.role {
            axis.blocks.extend((size > 1).then_some((size, stride)));
            size
        } else {
            axis.stride = stride;
            axis.blocks.iter().fold(axis.extent, |extent, &(size, _)| extent.div_ceil(size))
        };
        stride = stride.checked_mul(extent.try_into().ok()?)?;
    }
    Some((axes, stride as usize))
}
