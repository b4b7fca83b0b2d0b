% Which leaf of each tree is reached? A node is a proposition, and a root is 1.
% In:  split(Node,Test,Yes,No), holds(Test)
% Out: holds(Node)
#defined split/4.

holds(Yes) :- split(Node,Test,Yes,_), holds(Node), holds(Test).
holds(No)  :- split(Node,Test,_,No), holds(Node), not holds(Test).
