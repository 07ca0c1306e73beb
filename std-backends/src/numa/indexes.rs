//! The `indexes` option of a synthetic description: a list, or an interleaving.
#![forbid(unsafe_code)]

use super::notation::Item;

/// One digit of a part's number: it goes up after every `step` parts, and has `base` values.
struct Digit {
    step: usize,
    base: usize,
}

/// The numbers of the `count` parts that the last of `items` describes.
pub(super) fn read(items: &[Item], count: usize) -> Result<Vec<usize>, String> {
    let Some(text) = items.last().and_then(|item| item.indexes) else {
        return Ok((0..count).collect());
    };
    let list: Option<Vec<_>> = text.split(',').map(|number| number.parse().ok()).collect();
    let numbers = list.or_else(|| interleave(digits(text, items, count)?, count));
    numbers.filter(|numbers| numbers.len() == count).ok_or_else(|| {
        let option = format!("indexes={text}");
        format!("{option:?} neither lists {count} numbers, nor interleaves that many")
    })
}

/// The digits, lowest first, from `STEP*BASE:STEP*BASE` or from the levels in `numa:core`.
fn digits(text: &str, items: &[Item], count: usize) -> Option<Vec<Digit>> {
    if text.contains('*') {
        let digit = |field: &str| {
            let (step, base) = field.split_once('*')?;
            Some(Digit { step: step.parse().ok()?, base: base.parse().ok()? })
        };
        return text.split(':').map(digit).collect();
    }
    // A name may be cut short, here or in its level.
    let agree =
        |a: &str, b: &str| a.len().min(b.len()) > 1 && (a.starts_with(b) || b.starts_with(a));
    let level = |name: &str| items.iter().position(|item| agree(&item.name, name));
    let levels: Option<Vec<_>> = text.to_ascii_lowercase().split(':').map(level).collect();
    let levels = levels.filter(|levels| levels.len() <= items.len())?;
    let digit = |&level: &usize| {
        let above = levels.iter().filter(|&&other| other < level).max();
        let total = items[level].total;
        Digit { step: count / total, base: total / above.map_or(1, |&above| items[above].total) }
    };
    Some(levels.iter().map(digit).collect())
}

fn interleave(mut digits: Vec<Digit>, count: usize) -> Option<Vec<usize>> {
    digits.retain(|digit| digit.base != 1);
    let covered = digits.iter().try_fold(1, |product: usize, it| product.checked_mul(it.base))?;
    // The digit that changes with every part may be left out.
    let missing = digits.iter().map(|digit| digit.step).min().unwrap_or(count);
    if covered.checked_mul(missing) != Some(count) {
        return None;
    }
    digits.push(Digit { step: 1, base: missing });
    let number =
        |part| digits.iter().rfold(0, |high, it| high * it.base + part / it.step % it.base);
    Some((0..count).map(number).collect())
}
