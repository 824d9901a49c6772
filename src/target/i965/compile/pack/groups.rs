//! Groups of up to four scalars, kept such that no group depends on itself.

use crate::ir::Value;
use cranelift_entity::SecondaryMap;
use smallvec::{SmallVec, smallvec};

/// Merging stops following dependences after this many steps for each instruction.
const STEPS: usize = 64;

pub type Lanes = SmallVec<[Value; 4]>;

#[derive(Clone, Default)]
struct Node {
    /// The straight run of code, or the list of phis, that it stands in. Constants are in region 0.
    region: u32,
    leader: Option<Value>,
    /// For a leader, unless it is alone: its group in the order of the channels.
    members: Lanes,
    /// For a leader: more than that of any group that its own depends on.
    level: u32,
    /// What it must follow, and what must follow it, in its region.
    needs: SmallVec<[Value; 3]>,
    readers: SmallVec<[Value; 3]>,
    /// The last search that reached it.
    search: usize,
}

#[derive(Default)]
pub struct Groups {
    nodes: SecondaryMap<Value, Node>,
    regions: u32,
    searches: usize,
    steps_left: usize,
}

impl Groups {
    pub fn new_region(&mut self) -> u32 {
        self.regions += 1;
        self.regions
    }

    pub fn add(&mut self, value: Value, region: u32, needs: impl IntoIterator<Item = Value>) {
        let needs: SmallVec<[Value; 3]> =
            needs.into_iter().filter(|&own| self.region(own) == region).collect();
        needs.iter().for_each(|&need| self.nodes[need].readers.push(value));
        let level = needs.iter().map(|&need| self.nodes[need].level + 1).max().unwrap_or(0);
        self.nodes[value] = Node { region, level, needs, ..Node::default() };
        self.steps_left += STEPS;
    }

    pub fn region(&self, value: Value) -> u32 {
        self.nodes[value].region
    }

    pub fn leader(&self, value: Value) -> Value {
        self.nodes[value].leader.unwrap_or(value)
    }

    pub fn members(&self, value: Value) -> Lanes {
        let members = &self.nodes[self.leader(value)].members;
        if members.is_empty() { smallvec![value] } else { members.clone() }
    }

    /// The members of all the groups of some values.
    pub fn union(&self, values: &[Value]) -> Lanes {
        super::distinct(values.iter().flat_map(|&value| self.members(value)))
    }

    /// The leaders of the groups that a group must follow.
    pub fn needs(&self, value: Value) -> SmallVec<[Value; 12]> {
        let needs = self.members(value).into_iter().flat_map(|member| &self.nodes[member].needs);
        needs.map(|&need| self.leader(need)).collect()
    }

    fn may_depend(&mut self, later: Value, earlier: Value) -> bool {
        let (mut pending, floor) = (vec![later], self.nodes[earlier].level);
        self.searches += 1;
        while let Some(group) = pending.pop() {
            let node = &mut self.nodes[group];
            if group == earlier || self.steps_left == 0 && node.level > floor {
                return true;
            } else if node.level > floor
                && std::mem::replace(&mut node.search, self.searches) != self.searches
            {
                self.steps_left -= 1;
                pending.extend(self.needs(group));
            }
        }
        false
    }

    /// Joins two groups, unless they are too large or one needs the other.
    pub fn merge(&mut self, first: Value, second: Value) {
        let (leaders, members) = ([first, second].map(|own| self.leader(own)), self.union(&[first, second]));
        let mut by_level = leaders;
        by_level.sort_by_key(|&leader| self.nodes[leader].level);
        if members.len() > 4 || self.may_depend(by_level[1], by_level[0]) {
            return;
        }
        let level = self.nodes[by_level[1]].level;
        members.iter().for_each(|&member| self.nodes[member].leader = Some(leaders[0]));
        (self.nodes[leaders[0]].members, self.nodes[leaders[0]].level) = (members, level);
        let mut raised = vec![leaders[0]];
        while let Some(group) = raised.pop() {
            let level = self.nodes[group].level + 1;
            self.steps_left = self.steps_left.saturating_sub(1);
            for member in self.members(group) {
                for at in 0..self.nodes[member].readers.len() {
                    let reader = self.leader(self.nodes[member].readers[at]);
                    if self.nodes[reader].level < level {
                        self.nodes[reader].level = level;
                        raised.push(reader);
                    }
                }
            }
        }
    }

    /// Puts the channels of a group in this order, if these are all of them.
    pub fn reorder(&mut self, lanes: &[Value]) {
        let (leader, members) = (self.leader(lanes[0]), self.members(lanes[0]));
        if members.len() == lanes.len() && lanes.iter().all(|lane| members.contains(lane)) {
            self.nodes[leader].members = Lanes::from_slice(lanes);
        }
    }
}
