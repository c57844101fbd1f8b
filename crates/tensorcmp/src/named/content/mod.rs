//! Pairing by shapes and values.
//!
//! Names that differ only in their layer numbers form a group, and a group is paired as a whole: its
//! partner and its steps are those that suit most of its members. So a member that breaks the pattern
//! still gets the pattern's partner, and fails. Only a sample of each tensor is read.
//!
//! An index of samples pairs the groups whose tensors are whole on both sides, in linear time. The few
//! groups that remain are fused, stacked, padded, constant or wrong, and are tried against each other.
//! Then the names overrule what every layer has got wrong alike. What is found becomes maps, like those
//! of a rules file.

mod align;
mod candidate;
mod group;
mod habits;
mod index;
mod link;
mod order;
mod search;
mod trial;
mod words;

pub(super) use search::find_maps;
