//! What the words in a name say of its tensor.

/// Each list has the ways to spell its first word.
const SYNONYMS: &[&[&str]] = &[
    &["q", "query", "queries"],
    &["k", "key", "keys"],
    &["v", "value", "values"],
    &["o", "out", "output", "lm", "logits", "unembed"],
    &["gate", "gating", "gated"],
    &["up", "intermediate"],
    &["down"],
    &["weight", "kernel", "gamma", "scale"],
    &["bias", "beta", "offset"],
    &["var", "variance"],
    &["encoder", "enc"],
    &["decoder", "dec"],
    &[EMBEDDING, "embeddings", "embed", "embedder", "embd", "emb", "wte", "wpe", "tok", "tokens"],
];

const EMBEDDING: &str = "embedding";

/// In lower case, and in their usual spellings. A word such as `Wqkv` is as many words as it has parts.
pub(super) fn words(name: &str) -> Vec<String> {
    let mut words = Vec::<String>::new();
    for word in runs(name) {
        let core = word.strip_prefix('w').unwrap_or(&word);
        let core = core.strip_suffix("proj").unwrap_or(core);
        let is_spelling = |all: &&&[&str]| all.contains(&&word[..]) || all.contains(&core);
        match SYNONYMS.iter().find(is_spelling) {
            // A norm `post_attention` is not the attention's own.
            _ if words.last().is_some_and(|last| last == "post") => {
                words.push(format!("post {word}"))
            }
            Some(spellings) => words.push(spellings[0].into()),
            None if !core.is_empty() && core.chars().all(|c| "qkv".contains(c)) => {
                words.extend(core.chars().map(String::from));
            }
            None => words.push(word),
        }
    }
    words
}

/// The runs of letters and of digits, in lower case. `attnQProj` has three.
fn runs(name: &str) -> Vec<String> {
    let (chars, mut spaced) = (Vec::from_iter(name.chars()), String::new());
    for (k, &own) in chars.iter().enumerate() {
        let (last, next) = (chars[k.saturating_sub(1)], chars.get(k + 1));
        let is_capital =
            own.is_uppercase() && (last.is_lowercase() || next.is_some_and(|c| c.is_lowercase()));
        spaced.extend((is_capital || own.is_numeric() != last.is_numeric()).then_some(' '));
        spaced.extend(own.to_lowercase());
    }
    let runs = spaced.split(|c: char| !c.is_alphanumeric());
    runs.filter(|run| !run.is_empty()).map(String::from).collect()
}

pub(super) fn is_embedding(name: &str) -> bool {
    words(name).iter().any(|word| word == EMBEDDING || word == "shared")
}
