"""The Hoeffding tree and FEAT's Algorithm 1 in plain Python, written to be read. The engine must agree.

Rows are dicts. Text is a category, and a missing value is an absent key.
"""

import math
from collections import Counter

from support.reference_adwin import ErrorWindow
from support.reference_criteria import ZERO, class_weights, entropy, gap, group_weights, merit, size
from support.reference_statistics import Schedule, Statistics

LEAST_WINDOW = 300


class Node:
    def __init__(self, depth, inherited=(), watched=False):
        self.depth = depth
        self.prior = Counter(dict(inherited))  # class weights, inherited and seen
        self.weight = sum(self.prior.values())  # grows when a grace period ends at or below this node
        self.statistics = Statistics()
        self.schedule = Schedule()
        self.since_attempt = 0
        self.bayes_lead = 0
        self.split = None
        self.children = {}
        self.heaviest = None  # the branch, as of the split or the last review
        self.errors = ErrorWindow() if watched else None
        self.alternate = None

    def branch_of(self, x):
        value = x.get(self.split.feature)
        if value is None or self.split.kind == "each_category":
            return value
        return int(value > self.split.point if self.split.kind == "threshold" else value != self.split.point)


class ReferenceTree:
    """`params` is a model's `params`, with one sensitive column."""

    def __init__(self, params):
        self.params = params
        self.classes = []
        self.categories = {}  # each column's, in the order in which they were met
        self.counters = dict.fromkeys(("splits", "alarms", "started", "promoted", "pruned"), 0)
        self.n_learned = 0
        self.start_again()

    def start_again(self):
        self.root = Node(0, watched=self.params["adaptive"])

    def meet(self, x, y):
        if y not in self.classes:
            self.classes.append(y)
        for name, value in x.items():
            if isinstance(value, str) and value not in self.categories.setdefault(name, []):
                self.categories[name].append(value)

    def group_of(self, x):
        value = x.get(self.params["sensitive"])
        return (
            value if value is None or self.params["protected"] is None else value == self.params["protected"]
        )

    # Predicting

    def predict(self, x):
        return self._answer(self.root, self._readable(x)) if self.classes else None

    def probabilities(self, x):
        x = self._readable(x)
        leaf = self._leaf(self.root, x)
        weights = {label: leaf.prior[label] for label in self.classes}
        if self._trusts_bayes(leaf):
            scores = self._bayes_scores(leaf, x)
            weights = {label: math.exp(score - max(scores.values())) for label, score in scores.items()}
        return {label: weight / sum(weights.values()) for label, weight in weights.items()}

    def _readable(self, x):
        """A category that the model has never learned counts as missing."""
        return {n: v for n, v in x.items() if not isinstance(v, str) or v in self.categories.get(n, ())}

    def _leaf(self, node, x):
        while node.split:
            node = node.children[self._branch_taken(node, x)]
        return node

    def _branch_taken(self, node, x):
        branch = node.branch_of(x)
        return branch if branch in node.children else node.heaviest

    def _find_heaviest(self, node):
        node.heaviest = max(self._branches(node), key=lambda branch: node.children[branch].weight)

    def _branches(self, node):
        if node.split.kind == "each_category":
            return [value for value in self.categories[node.split.feature] if value in node.children]
        return [0, 1]

    def _answer(self, node, x):
        leaf = self._leaf(node, x)
        return self._bayes(leaf, x) if self._trusts_bayes(leaf) else self._majority(leaf)

    def _trusts_bayes(self, leaf):
        wanted = {"mc": False, "nb": True, "nba": leaf.bayes_lead >= 0}[self.params["leaf_prediction"]]
        return wanted and bool(leaf.statistics.tally)

    def _majority(self, leaf):
        return max(self.classes, key=lambda label: leaf.prior[label])

    def _bayes_scores(self, leaf, x):
        posterior = leaf.statistics.log_posterior
        return {label: posterior(x, label, leaf.prior, self.categories) for label in self.classes}

    def _bayes(self, leaf, x):
        if not leaf.statistics.tally:
            return self._majority(leaf)
        scores = self._bayes_scores(leaf, x)
        return next(label for label, score in scores.items() if score >= max(scores.values()) - 1e-9)

    # Learning

    def learn(self, x, y, weight=1):
        if weight > 0:
            self.meet(x, y)
            self.root = self._teach_subtree(self.root, x, y, weight, is_root=True)
            self._finish_row()

    def _finish_row(self):
        self.n_learned += 1
        gap = min(max(2 ** int(math.log2(self.n_learned)) // 16, 256), 65536)
        for node in self.walk() if self.n_learned % gap == 0 else ():
            if node.split:
                self._find_heaviest(node)

    def _teach_subtree(self, top, x, y, weight, is_root=False):
        """Scores the leaf once, and gives that error to each node on the path."""
        error = top.errors is not None and self._answer(top, x) != y
        return self._teach(top, x, y, weight, error, [], is_root)

    def _teach(self, node, x, y, weight, error, above, is_root=False):
        """Returns the node that now stands in this place."""
        if node.errors and self._alternate_wins(node, error, is_root):
            self.counters["promoted"] += 1
            node.alternate.weight = node.weight
            error = self._answer(node.alternate, x) != y
            return self._teach(node.alternate, x, y, weight, error, above, is_root)
        if node.alternate:
            node.alternate = self._teach_subtree(node.alternate, x, y, weight)
        if not node.split:
            self._teach_leaf(node, x, y, weight, above)
            return node
        if node.branch_of(x) not in (None, *node.children):
            node.children[node.branch_of(x)] = Node(node.depth + 1)
        branch = self._branch_taken(node, x)
        node.children[branch] = self._teach(node.children[branch], x, y, weight, error, [*above, node])
        return node

    def _alternate_wins(self, node, error, is_root):
        """Also starts and prunes alternates."""
        change = node.errors.update(int(error))
        self.counters["alarms"] += change != 0
        if not node.alternate:
            if change > 0 and (node.split or is_root):
                node.alternate = Node(node.depth, watched=True)
                self.counters["started"] += 1
            return False
        main, alternate = node.errors, node.alternate.errors
        if self.params["swap"] == "eager" and change > 0:
            if alternate.width > LEAST_WINDOW:
                node.alternate = Node(node.depth, watched=True)
                self.counters["pruned"] += 1
                self.counters["started"] += 1
            return False
        leads = alternate.total * main.width < main.total * alternate.width
        if self.params["swap"] == "eager" and node.alternate.split and leads:
            return True
        if min(main.width, alternate.width) <= LEAST_WINDOW or (
            self.params["swap"] == "paper" and not change
        ):
            return False
        e = min(max(main.mean, 1 / main.width), 1 - 1 / main.width)  # the bound must not be 0
        bound = math.sqrt(2 * e * (1 - e) * math.log(2 / 0.05) * (1 / main.width + 1 / alternate.width))
        if alternate.mean - main.mean > bound:
            node.alternate = None
            self.counters["pruned"] += 1
        return main.mean - alternate.mean > bound

    def _teach_leaf(self, leaf, x, y, weight, above):
        uses_bayes = self.params["leaf_prediction"] in ("nb", "nba")
        if uses_bayes:
            right, is_first = self._bayes(leaf, x) == y, ("class", y) not in leaf.statistics.tally
            leaf.bayes_lead += weight * (right - (self._majority(leaf) == y))
        cells = [("class", y)]
        if self.group_of(x) is not None and self.params["criterion"] != "ig":
            cells.append(("group", self.group_of(x), y == self.params["positive"]))
        leaf.prior[y] += weight
        leaf.statistics.add(x, cells, weight)
        if uses_bayes and (leaf.schedule.is_due(not right) or is_first):
            leaf.statistics.refresh(fair=self.params["criterion"] != "ig")
            leaf.schedule.plan(len(self.classes), self.params["refresh_period"])
        leaf.since_attempt += weight
        if leaf.since_attempt >= self.params["grace_period"]:
            for node in (*above, leaf):
                node.weight += leaf.since_attempt
            leaf.since_attempt = 0
            self._attempt_split(leaf)

    # Splitting

    def _attempt_split(self, leaf):
        params, tally = self.params, leaf.statistics.tally
        if len(class_weights(tally)) < 2 or leaf.depth == params["max_depth"]:
            return
        n = size(tally) if params["bound_count"] == "seen" else sum(leaf.prior.values())
        bound = math.log2(len(class_weights(tally))) * math.sqrt(math.log(1 / params["delta"]) / (2 * n))
        null_merit = 0
        if params["null_merit"] == "paper":
            null_merit = entropy(class_weights(tally)) * gap(tally, group_weights(tally))
        offers = [self._best_split(leaf, name) for name in sorted(leaf.statistics.features)]
        offers = [(null_merit, None), *filter(None, offers)]
        best_merit, best = first_best(offers)
        second_merit = max((value for value, split in offers if split is not best), default=-math.inf)
        if best and (best_merit - second_merit > bound or bound < params["tau"]):
            self._split(leaf, best)
        elif params["remove_poor_attrs"]:
            for value, split in offers:
                if split and value < best_merit - bound:
                    leaf.statistics.remove(split.feature)

    def _best_split(self, leaf, name):
        feature, offers = leaf.statistics.features[name], []
        for split in feature.splits(name, self.categories.get(name), self.params["binary_split"]):
            tallies = leaf.statistics.tally, feature.known(), split.branches.values()
            value = merit(self.params["criterion"], *tallies, self.params.get("gamma"))
            if value is not None:
                offers.append((value, split))
        return first_best(offers) if offers else None

    def _split(self, node, split):
        node.split, node.statistics = split, None
        node.children = {
            key: Node(node.depth + 1, class_weights(tally)) for key, tally in split.branches.items()
        }
        self._find_heaviest(node)
        if self.params["adaptive"] and not node.errors:
            node.errors = ErrorWindow()
        self.counters["splits"] += 1

    def walk(self, node=None):
        """Every node: parents first, and an alternate after its node's children."""
        node = node or self.root
        yield node
        for branch in self._branches(node) if node.split else ():
            yield from self.walk(node.children[branch])
        if node.alternate:
            yield from self.walk(node.alternate)


def first_best(offers):
    """Of (merit, split) pairs. Merits that differ by rounding alone are equal."""
    best = offers[0]
    for offer in offers:
        if offer[0] > best[0] + ZERO:
            best = offer
    return best
