"""Tables of traces with and without a contradiction. ` ¶ ` separates steps, and ` § ` ends the
problem. A step that must be blamed starts with `!`.
"""

import re

import pytest

from misstep.core.trace import Step, Trace
from misstep.scorers.checks.logic.consistency import check_consistency

FORMULAS = r"""
A > B ¶ !B > A
A > B ¶ !A < B
A > B. ¶ Some other work. ¶ !So B >= A.
A ≥ B ¶ !B > A
A ≥ B ¶ B ≥ A ¶ !A ≠ B
A = B ¶ !A > B
A < B ¶ !A = B
A = B ¶ !A != B
A = B ¶ B = C ¶ !A ≠ C
A > B ¶ B = C ¶ !C > A
A > B > C ¶ !C > A
A > B and B > C. ¶ !Therefore, C > A.
A > B, B > C ¶ C > D ¶ !D > A
!A > B. B > A.
$a > b$ ¶ !Hence $b \geq a$.
We have \( x_1 \le x_2 \). ¶ !Thus \(x_2 \lt x_1\).
We know that:\n\[ a > b \] ¶ !It follows that\n\[ b > a. \]
$\alpha > \beta$ ¶ !$\beta > \alpha$
AB > CD ¶ !CD > AB
f(1) > f(2) ¶ !f(2) > f(1)
Ann > Bob ¶ !Bob > Ann
price_a > price_b ¶ !price_b > price_a
Step 1: A > B ¶ !Step 2: **B > A**
- A > B\n- B > C ¶ !- C > A
From the data, A > B. ¶ !By transitivity, B > A.
Since A > B, we get A > C. ¶ !This means that C > A.
A > B (given). ¶ !B > A (from step 1).
First, A > B. ¶ Next, B > C. ¶ !Finally, C > A.
First we establish that A > B. ¶ !Now we see that B > A.
The measurements show that A > B. ¶ !We therefore conclude B > A.
Comparing the two, we find A > B. ¶ !Therefore B > A, and we are done.
A > B holds. ¶ !B > A is true.
A is greater than B. ¶ !B is greater than A.
x is less than y. ¶ !x > y
x is at least y. ¶ !y exceeds x.
x is greater than or equal to y. ¶ !x is smaller than y.
x is not greater than y. ¶ !x > y
x equals y. ¶ !x is not equal to y.
x > 5 ¶ !x < 3
x > 5 ¶ !x ≤ 5
x > 5 ¶ y > x ¶ !y < 4
2 < x < 4 ¶ !So x > 10.
x = 5 ¶ !x > 7
x > 5 ¶ !Therefore x = 3.
x is positive. ¶ !x < 0
x is positive. ¶ !x is negative.
x ≠ 0 ¶ !x = 0
a = b + 2 ¶ !b > a
a - b > 0 ¶ !b > a
x + y > 10 ¶ x < 3 ¶ !y < 4
A > B ¶ !B is the largest.
A > B ¶ !It is not true that A > B.
We know that x > 5. Find y. § !So x < 3.
Given: A > B and B > C. Which is smallest? § !C > A
"""
ORDERINGS = r"""
Ann is older than Bob. ¶ !Bob is older than Ann.
Ann is older than Bob. ¶ !Ann is younger than Bob.
Ann is older than Bob. ¶ Bob is older than Cy. ¶ !So Cy is older than Ann.
Ann is older than Bob. ¶ Cy is younger than Bob. ¶ !Ann is younger than Cy.
Ann is older than Bob. ¶ !Ann is not older than Bob.
Ann is older than Bob. ¶ !Ann isn’t older than Bob.
Ann is older than Bob. ¶ !Bob is as old as Ann.
Ann is older than Bob. ¶ !Ann is not as old as Bob.
Ann is older than Bob. ¶ !Bob is at least as old as Ann.
Ann is older than Bob. ¶ !Ann is no older than Bob.
Ann is older than Bob. ¶ !Ann and Bob are the same age.
Ann is the same age as Bob. ¶ !Bob is 3 years older than Ann.
Ann is older than Bob and Cy. ¶ !Cy is older than Ann.
Ann is older than both Bob and Cy. ¶ !Cy is older than Ann.
Ann is older than Bob but younger than Cy. ¶ !Bob is older than Cy.
Ann is older than Bob, who is older than Cy. ¶ !Cy is older than Ann.
Mary Ann is much taller than Dr. Lee. ¶ !Mary Ann is shorter than Dr. Lee.
Zoë is taller than José. ¶ !José is taller than Zoë.
ann is older than bob ¶ !Bob is older than Ann
The red rope is longer than the blue rope. ¶ !The red rope is shorter than the blue rope.
Box A is heavier than box B. ¶ !Box A is lighter than Box B.
Box 1 weighs more than box 2. ¶ !Box 2 is heavier than box 1.
A is taller than B. ¶ !B is taller than A.
$A$ is taller than $B$. ¶ !\(B\) is taller than \(A\).
The Nile is longer than the Amazon. ¶ !The Amazon is longer than the Nile.
The kiwis are more expensive than the plums. ¶ !The kiwis are cheaper than the plums.
Ann is more careful than Bob. ¶ !Ann is less careful than Bob.
Ann is wiser than Bob. ¶ !Bob is wiser than Ann.
Ann has more apples than Bob. ¶ !Ann has fewer apples than Bob.
Ann runs faster than Bob. ¶ !Ann runs slower than Bob.
Ann scored higher than Bob. ¶ !Bob scored higher than Ann.
Ann's score is greater than Bob's score. ¶ !Bob's score is greater than Ann's score.
The Earth is bigger than the Moon. ¶ !The Earth is smaller than the Moon.
Ann arrived before Bob. ¶ !Ann arrived after Bob.
Ann was born before Bob. ¶ !Bob was born earlier than Ann.
The talk is before the lunch. ¶ !The talk comes after the lunch.
Ann finished above Bob. ¶ !Bob finished first.
The red book is to the left of the blue book. ¶ !The red book is right of the blue book.
Oslo is north of Rome. ¶ !Oslo is south of Rome.
Ann is the oldest. ¶ !Bob is older than Ann.
Ann is older than Bob. ¶ !Therefore, Bob is the oldest.
Ann is older than Bob. ¶ !So the youngest is Ann.
Ann is older than Bob. ¶ !Bob must be the oldest of the three.
Ann is the tallest. ¶ !Bob is the tallest.
Ann is the tallest. ¶ !Ann is the shortest.
Ann is the tallest. ¶ !Ann cannot be the tallest.
The owl is the second from the left. ¶ !The owl is the leftmost.
Ann is the second-oldest. ¶ Bob is older than Cy. ¶ !Cy is older than Ann.
Ann is older than Bob. ¶ !From oldest to youngest: Bob, Ann, Cy.
The owl is left of the jay. ¶ !So from left to right: first is the jay, then second is the owl.
Ann is older than Bob. Bob is older than Cy. Who is the oldest? § !Cy is older than Ann.
Facts:\n- Ann is older than Bob.\nOptions:\n(A) Cy is the oldest. § !Bob is older than Ann.
The problem says that Ann is older than Bob. ¶ !That makes Bob older than Ann.
Ann is older than Bob. ¶ We need to rank them all. ¶ !Bob is older than Ann.
"""
STATES = r"""
The door is locked. ¶ !The door is not locked.
The door isn't locked. ¶ !So the door is locked.
The door is locked. ¶ !The door is unlocked.
The door is open. ¶ !The door is closed.
The door is locked. ¶ We look for a key. ¶ !The door is not locked.
The door is locked. ¶ !It is not the case that the door is locked.
The lights were on. ¶ !The lights weren't on.
n is even. ¶ !n is not even.
$n$ is even. ¶ !Then $n$ is odd.
n is an even number. ¶ !n is odd.
n + 1 is even. ¶ !n + 1 is odd.
The number is prime. ¶ !The number is not prime.
17 is prime. ¶ !17 is not prime.
n is divisible by 3. ¶ !n is not divisible by 3.
P is true. ¶ !P is false.
Socrates is mortal. ¶ !Therefore, Socrates is not mortal.
Max is a wumpus. ¶ !Max is not a wumpus.
Ann likes tea. ¶ !Ann does not like tea.
Ann doesn't own a car. ¶ !Ann owns a car.
Ann has a key. ¶ !Ann has no key.
Ann has a key. ¶ !Ann does not have a key.
Ann went to the party. ¶ !Ann didn't go to the party.
The test passed. ¶ !The test did not pass.
The series converges. ¶ !The series does not converge.
Cats like milk. ¶ !Cats don't like milk.
Penguins can fly. ¶ !Penguins cannot fly.
It is raining. ¶ !It's not raining.
There is a key in the box. ¶ !There is no key in the box.
All swans are white. ¶ !Some swans are not white.
No cats are dogs. ¶ !Some cats are dogs.
The door is locked and the light is on. ¶ !The light is off.
The suspect was at home. ¶ !The suspect was not at home.
The door is locked. Can we get in? § !The door is not locked.
"""
AFTER_A_SCOPE = r"""
A > B ¶ B > C ¶ Actually, B > A. ¶ !C > B
A > B ¶ Wait, let me check. ¶ A > B ¶ !B > A
The door is locked. ¶ Sorry, the door is not locked. ¶ !The door is locked.
Suppose B > A. ¶ That is a contradiction. ¶ So A > B. ¶ !B > A
A > B ¶ Suppose B > A. This contradicts step 1. ¶ !B > A
A > B ¶ Suppose C > D. ¶ !B > A
A > B ¶ If it rains, we stay in. ¶ !B > A
A > B ¶ Is B > A? ¶ !B > A
A > B ¶ Case 1: C > D. ¶ Case 2: D > C. ¶ In both cases the sum is the same. ¶ !B > A
A > B ¶ Wait, actually B > A. ¶ !A > B
A > B ¶ !B > A ¶ B > A ¶ So B ≥ A. ¶ A > B
A > B ¶ !B > A ¶ C > D ¶ !D > C
A > B ¶ !B > A ¶ B > C ¶ C > A
"""
CONSISTENT = r"""
A > B ¶ B < A
A ≥ B ¶ B ≥ A
A > B ¶ B > C ¶ A > C
A > B ¶ C > B ¶ C > A
A > B ¶ b > a
A ≠ B ¶ B ≠ C ¶ A = C
x > 3 ¶ x < 5
x > 3 ¶ x < 4
x ≥ 5 ¶ x ≤ 5
x > 5 m ¶ x < 3 km
x > 5% ¶ x < 3
A > B ¶ -B > -A
A > B ¶ 1/B > 1/A
A > B ¶ 2B > A
A > B ¶ B + 5 > A
A > B ¶ The square of B > A
A > B ¶ The sum of C and B > A
Ann is older than Bob. ¶ Bob is taller than Ann.
Ann is older than Bob. ¶ Bob is younger than Ann.
Ann is taller than Bob. ¶ Bob is longer than Ann.
Ann is not older than Bob. ¶ Bob is not older than Ann.
Ann is older than Bob. ¶ Bob is older than Ann's sister.
Ann is older than Bob. ¶ Bob's father is older than Ann.
Ann is older than Bob. ¶ Ann is not much older than Bob.
Ann is older than Bob. ¶ Ann is not 3 years older than Bob.
Ann is older than Bob. ¶ Ann is twice as old as Bob.
Ann is older than Bob. ¶ Bob is almost as old as Ann.
Ann is older than Bob. ¶ Bob looks older than Ann.
Ann is older than Bob. ¶ Bob is the oldest boy.
Ann is older than Bob. ¶ Bob is the oldest of the boys.
Ann is older than Bob. ¶ Bob is the second oldest.
Ann is the oldest. ¶ The teacher is the oldest.
Ann is the oldest. ¶ Ann Lee is the oldest.
The owl is the largest. ¶ The answer is the largest.
Ann is better than Bob at chess. ¶ Bob is better than Ann at tennis.
In maths, Ann is better than Bob. ¶ In art, Bob is better than Ann.
Ann runs faster than Bob. ¶ Bob swims faster than Ann.
Ann has more apples than Bob. ¶ Bob has more pears than Ann.
Ann was taller than Bob. ¶ Bob is taller than Ann.
She is older than Bob. ¶ Bob is older than her.
The red book is left of the blue book. ¶ The blue book is left of the red pen.
Rock beats scissors. ¶ Scissors beat paper. ¶ Paper beats rock.
From left to right: first is empty, then second is unknown, then third is empty, fourth is unknown.
Monday is before Friday. ¶ Friday is before Monday.
They sit around a table. § Ann is left of Bob. ¶ Bob is left of Cy. ¶ Cy is left of Ann.
The door is locked. ¶ The window is not locked.
The front door is locked. ¶ The back door is not locked.
The door is locked. ¶ The door is not unlocked.
The door is locked. ¶ The door is not only locked but bolted.
The door is locked. ¶ The door is not always locked.
The door is locked. ¶ On Sundays, the door is not locked.
The door is locked. ¶ The door is not locked, on Sundays.
The door was locked. ¶ The door is not locked.
It is even. ¶ It is not even.
This is valid. ¶ This is not valid.
Some doors are locked. ¶ Some doors are not locked.
A door is locked. ¶ A door is not locked.
One coin is fake. ¶ One coin is not fake.
n is not prime. ¶ n is not composite.
n is even. ¶ n is not odd.
n is even. ¶ N is odd.
n is even. ¶ n + 1 is odd.
n is divisible by 3. ¶ n is not divisible by 9.
Ann likes tea. ¶ Ann does not like coffee.
Ann likes Bob. ¶ Bob does not like Ann.
Ann likes tea. ¶ Ann did not like tea.
"""
NOT_ASSERTED = r"""
A > B ¶ Suppose B > A.
A > B ¶ Assume for contradiction that B ≥ A. ¶ Then B > A. ¶ So we are done.
A > B ¶ Suppose not. ¶ B > A
A > B ¶ Suppose the scale is broken. ¶ B > A
A > B ¶ Suppose C > A. ¶ B > C ¶ B > A
Suppose B > A. ¶ B > A gives a contradiction. ¶ So A > B.
Suppose n is even. ¶ Then m is even. ¶ Contradiction. ¶ So n is odd. ¶ m is odd.
Suppose p. ¶ Suppose q. ¶ Contradiction. ¶ The assumption is false. ¶ A > B ¶ B > A
Let A > B. ¶ B > A
A > B ¶ If B > A, we swap them.
A > B ¶ If C > D, then B > A.
A > B ¶ B > A if C > D.
A > B ¶ If C > D, the sign flips. ¶ Then B > A.
A > B ¶ B > A unless C > D.
A > B ¶ Either B > A or C > A.
A > B ¶ Otherwise, B > A.
A > B ¶ Or B > A.
A > B ¶ Alternatively, B > A.
A > B ¶ Is B > A?
A > B ¶ B > A?
A > B ¶ We check whether B > A.
A > B ¶ We want to show that B > A.
A > B ¶ We need:\n\[ B > A \]
A > B ¶ It is not true that B > A.
A > B ¶ B > A is false.
A > B ¶ B > A is impossible.
A > B ¶ We cannot have B > A.
A > B ¶ B > A, which contradicts step 1.
A > B ¶ B > A ¶ This is a contradiction, so no such numbers exist.
x > 5 ¶ x < 3 ¶ So the system has no solution.
A > B ¶ Maybe B > A.
A > B ¶ Perhaps C is heavy. So B > A.
A > B ¶ Bob claims that B > A.
A > B ¶ According to Bob, B > A.
A > B ¶ The note reads "B > A".
A > B ¶ "It is late. B > A. Go home."
A > B ¶ > B > A
A > B ¶ ```\nB > A\n```
A > B ¶ ```python\nx = 1\n\nB > A
A > B ¶ The options are:\n- B > A\n- C > A
A > B ¶ There are two possibilities: ¶ 1. B > A ¶ 2. C > A
Case 1: A > B. ¶ Case 2: B > A.
Case 1: x is small. ¶ A > B ¶ Case 2: x is large. ¶ B > A
**Case 1** ¶ n is even. ¶ **Case 2** ¶ n is odd.
In the first case, A > B. ¶ In the second case, B > A.
(a) A > B ¶ (b) B > A
For x > 0, we have A > B. ¶ For x < 0, we have B > A.
When n = 1, we compute. ¶ A > B ¶ When n = 2, we compute. ¶ B > A
Try n = 3. ¶ n is odd. ¶ Try n = 4. ¶ n is even.
Solve |x - 4| > 1. § x > 5 ¶ x < 3
x^2 > 9 ¶ x > 3 ¶ x < -3
x > 0 ¶ x = 2 or x = -3
x > 0 ¶ x = 2 ¶ x = -3 ¶ We keep the first.
x > 0 ¶ x = -3 ¶ We reject this root.
Ann is older than Bob. ¶ Bob might be older than Ann.
Ann is older than Bob. ¶ Bob thinks Bob is older than Ann.
Ann is older than Bob. ¶ One could say Bob is older than Ann.
Ann is older than Bob. ¶ Nothing shows that Bob is older than Ann.
Ann is older than Bob. ¶ We do not know that Bob is older than Ann.
Ann is older than Bob. ¶ The claim that Bob is older than Ann is wrong.
Ann is older than Bob. ¶ Bob is older than Ann. This is false.
Ann says the door is locked. ¶ Bob says the door is not locked.
Ann: The door is locked. ¶ Bob: The door is not locked.
Is Ann older than Bob? § Bob is older than Ann.
Prove or disprove: A > B. § B > A
True or false? A > B. § B > A
Ann is older than Bob. Is this statement true? § Bob is older than Ann.
Who is older?\n(A) Ann is older than Bob.\n(B) Bob is older than Ann. § Bob is older than Ann.
Pick one.\nA. Ann is the oldest.\nB. Cy is the oldest. § Bob is the oldest.
Ann is older than Bob. Bob is older than Ann. § Ann is older than Bob. ¶ Bob is older than Ann.
A > B. B > C. C > A. § A > C ¶ C > A
"""
CHANGED = r"""
The door is locked. ¶ Ann unlocks the door. ¶ The door is not locked.
The door is locked. ¶ I turn the key. ¶ The door is not locked.
The door is locked. ¶ Now the door is not locked.
The door is locked. ¶ Then the door is not locked.
The door is locked. ¶ The door is no longer locked.
At first the door is locked. ¶ The door is not locked.
The light is on. ¶ Bob flips the switch. ¶ The light is off.
The glass is full. ¶ Bob drinks the water. ¶ The glass is not full.
The window is intact. ¶ A ball smashes the window. ¶ The window is not intact.
The box is empty. ¶ We look at the next box. ¶ The box is not empty.
Ann is taller than Bob. ¶ Five years later, they meet. ¶ Bob is taller than Ann.
Ann is taller than Bob. ¶ Bob grows ten inches. ¶ Bob is taller than Ann.
Ann has more apples than Bob. ¶ Ann gives Bob 5 apples. ¶ Bob has more apples than Ann.
Ann is ahead of Bob. ¶ Bob passes Ann. ¶ Bob is ahead of Ann.
A > B ¶ We swap them. ¶ B > A
A > B ¶ After the swap, B > A.
A > B ¶ Add 10 to B. ¶ B > A
x > 5 ¶ x = x - 10 ¶ x < 3
x > 5 ¶ Let x be the other root. ¶ x < 3
x > 5 ¶ Set x = 1. ¶ x < 3
n is even. ¶ Divide n by 2. ¶ n is odd.
n is even. ¶ n = n / 2 ¶ n is odd.
n = 6 ¶ n is even. ¶ n = 3 ¶ n is odd.
i = 1 ¶ i < 2 ¶ i = 3 ¶ i > 2
x = 3 ¶ x = 7 ¶ y > 0
a = b ¶ a = b + 1 ¶ a > 0
The sum is even. ¶ 3 + 4 = 7 ¶ The sum is not even.
x > 5 ¶ On to the second problem. ¶ x < 3
A > B ¶ Wait, B > A.
A > B ¶ Actually, B > A.
A > B ¶ Correction: B > A.
A > B ¶ I made a mistake. ¶ B > A
A > B ¶ C > D ¶ E > F ¶ Step 1 was wrong. ¶ G > H ¶ B > A
A > B ¶ Let me double-check that. ¶ B > A
Ann is older than Bob. ¶ Sorry, I misread the clue. Bob is older than Ann.
Ann is older than Bob. ¶ No, Bob is older than Ann. ¶ Ann is younger than Bob.
The door is locked. ¶ Scratch that. The door is not locked.
"""
IN_CONTEXT = r"""
Let's try to order them. ¶ A > B ¶ !B > A
A > B. ¶ B > C. ¶ !So C > A, which is the answer.
A>B ¶ !B>A
a<b ¶ b<c ¶ !c<a
X > Y ¶ !Y > X
I > J ¶ !J > I
e > f ¶ !f > e
A > B ¶ !So we have B > A here.
A > B ¶ !Now, B > A.
A > B ¶ !Now B > A.
A > B ¶ Now B > C. ¶ Let's look at the rest. ¶ !Now C > A.
Ann is older than Bob. ¶ Today is Monday. ¶ !Now Bob is older than Ann.
A > B ¶ Let's put it all together. ¶ !Finally B > A.
Step 1 - A > B ¶ !Step two: B > A
We've shown that A > B. ¶ !This leads to B > A, as desired.
We establish that A > B ¶ !We then determine that B > A
It is also true that A > B. ¶ !$\therefore B > A$
An elephant is heavier than a horse. ¶ !A horse is heavier than an elephant.
All birds can fly. ¶ !Not all birds can fly.
The set S is empty. ¶ !The set S is non-empty.
P ¶ !¬P
P is true. ¶ !Not P.
!A > B > C > A
A > B ¶ !Then B > A.
A > B ¶ !But B > A.
A > B ¶ !It is clear that B > A.
A > B ¶ !We also know B > A.
A > B ¶ !Therefore, we can conclude that B > A.
A > B ¶ !So the answer is B > A.
A > B ¶ !Thus $\boxed{B > A}$.
A > B ¶ !The final order is C > B > A.
From the first clue, A > B. ¶ !From the second clue, B > A.
The first measurement gives A > B. ¶ !The second measurement gives B > A.
From the first weighing, A > B. ¶ !Looking at the scale, B > A.
We are told A > B. ¶ !Using this, we find that B > A.
Clue 1 says A > B. ¶ !Clue 2 says B > A.
A > B ¶ Let us compute 2 + 2 = 4. ¶ !B > A
A > B ¶ Let me think about C. ¶ !B > A
A > B ¶ Consider the remaining items. ¶ !B > A
A > B ¶ Next we look at C and D. ¶ C > D ¶ !B > A
A > B ¶ Now consider C. ¶ !B > A
A > B ¶ Now compare C and D. ¶ !B > A
A > B ¶ We add the numbers: 3 + 4 = 7. ¶ !B > A
A > B ¶ The total cost is 5 * 3 = 15 dollars. ¶ !Hence B > A.
A > B ¶ C > D or D > C. ¶ !B > A
A > B ¶ !B > A ¶ So the answer is B.
$A > B$, and $B > C$. ¶ !So $C > A$.
$$A > B$$ ¶ !$$B > A$$
$a \geqslant b$ ¶ !$a < b$
$\text{Ann} > \text{Bob}$ ¶ !$\text{Bob} > \text{Ann}$
$\angle A > \angle B$ ¶ !$\angle B > \angle A$
x > 2.5 ¶ !x < 1/2
x > -1 ¶ !x < -3
x is greater than 5. ¶ !x is less than 3.
The price is greater than 5. ¶ !The price is less than 3.
A is higher than B. ¶ !B is higher than A.
A is larger than B. ¶ !A is the smallest.
Alice is taller than Bob. ¶ Bob is taller than Carol. ¶ !This means Carol is taller than Alice.
We know Alice is taller than Bob. ¶ !Therefore Bob must be taller than Alice.
Alice is taller than Bob. ¶ !Bob is taller than Alice, so Bob is the answer.
Alice is taller than Bob. ¶ !Since Bob is taller than Alice, he gets the top bunk.
Tom is faster than Sam. ¶ Sam is slower than Tom. ¶ !Tom is slower than Sam.
May is older than June. ¶ !June is older than May.
Will is older than Mark. ¶ !Mark is older than Will.
Bob is older than Will. ¶ !Will is older than Bob.
Ann is older than Bob. ¶ Bob is 12 years old. ¶ !Bob is older than Ann.
Ann is older than Bob. ¶ Bob plays tennis. ¶ !Bob is older than Ann.
Ann is older than Bob. ¶ Cy gets a prize, and he is happy. ¶ !Bob is older than Ann.
Event A happened before event B. ¶ !Event B happened before event A.
A comes before B. ¶ B comes before C. ¶ !C comes before A.
A precedes B. ¶ !B precedes A.
Iron is denser than wood. ¶ !Wood is denser than iron.
Mount Everest is higher than K2. ¶ !K2 is higher than Mount Everest.
The first box is heavier than the second box. ¶ !The second box is heavier than the first box.
The apple costs more than the pear. ¶ !The apple is cheaper than the pear.
Ann sits to the left of Bob. ¶ !Bob sits to the left of Ann.
Town A is closer than town B. ¶ !Town A is farther than town B.
The switch is on. ¶ !The switch is not on.
The switch is on. ¶ !The switch is off.
The store is open. ¶ The bank is closed. ¶ !The store is not open.
The door is locked. ¶ The key is on the table. ¶ !Therefore, the door is not locked.
The door is locked. ¶ So we cannot enter. ¶ !The door is not locked.
The door is locked. ¶ !The door is not locked, so we can enter.
The door is locked. ¶ !Because the door is not locked, we walk in.
The door is locked. ¶ !The door is not locked and we walk in.
The function f is continuous. ¶ !The function f is not continuous.
f is continuous. ¶ !f is not continuous.
Triangle ABC is isosceles. ¶ !Triangle ABC is not isosceles.
x is an integer. ¶ !x is not an integer.
x is a multiple of 3. ¶ !x is not a multiple of 3.
The statement is true. ¶ !The statement is false.
The butler is guilty. ¶ !The butler is not guilty.
Bob is a knight. ¶ !Bob is not a knight.
Tom is at home. ¶ !Tom isn't at home.
The file exists. ¶ !The file does not exist.
The equation has a real root. ¶ !The equation has no real root.
The graph is connected. ¶ !The graph is not connected.
3 divides n. ¶ !3 does not divide n.
Ann will come. ¶ !Ann won't come.
Whales are mammals. ¶ !Whales are not mammals.
Paris is the capital of France. ¶ !Paris is not the capital of France.
x is 5. ¶ !x is not 5.
A > B, so A wins. ¶ !B > A
A > B ¶ !B > A, so B wins.
"""
LOOKALIKES = r"""
A > B ¶ The market crashes. ¶ Now B > A.
a > b ¶ We apply one step of Euclid. ¶ Now b > a.
a > b ¶ The array is sorted. ¶ Now b > a.
a > b ¶ b = 10 ¶ Now b > a.
a > b ¶ Compute the update. ¶ Now b > a.
A > B ¶ Now B > A this time.
Ann is richer than Bob. ¶ Now Bob is richer than Ann.
Ann is the oldest. ¶ A year later, they meet. ¶ Bob is the oldest.
A horse is heavier than a dog. ¶ The dog is heavier than the horse.
A boy was taller than a girl. ¶ A girl was taller than a boy.
All birds can fly. ¶ Not all birds can swim.
P ¶ ¬Q
A ¶ Not A.
Fox > hen > snake > fox
Rock > scissors ¶ scissors > paper ¶ paper > rock
The dice are nontransitive. § A > B ¶ B > C ¶ C > A
Here > means beats. § A > B ¶ B > C ¶ C > A
Situation 1 ¶ x > y ¶ Situation 2 ¶ y > x
There are two possibilities. ¶ x > y ¶ y > x
A > B ¶ B > A. I made a mistake in step 1.
A > B ¶ B > A ¶ Step 1 was wrong.
A > B ¶ I got that the wrong way round. B > A.
A > B ¶ I apologize for the confusion. B > A.
A > B ¶ Let me re-read the problem. B > A.
A > B ¶ I incorrectly stated the order. In fact, B > A.
A > B ¶ C > D ¶ Wait, I mixed them up. ¶ The clue is clear. ¶ B > A
A > B ¶ B > C ¶ So A > C. ¶ Correction: B > A. ¶ Also C > A.
A > B ¶ B > C ¶ So A > C. ¶ D > E ¶ Step 1 was wrong. ¶ D > F ¶ C > A
$A > B \implies B < A$ ¶ B < A
$|x| > 5$ ¶ $x < 3$
Alice is taller than Bob. ¶ Bob is older than Alice. ¶ Alice is younger than Bob.
The butler did it. ¶ The maid did not do it.
The answer is 5. ¶ The answer is not 6.
The door is locked. ¶ It is possible that the door is not locked.
The door is locked. ¶ I wonder why the door is not locked.
The door is locked. ¶ I hope the door is not locked.
The door is locked. ¶ Ann wishes the door was not locked.
Ann hopes the door is locked. ¶ Ann hopes the door is not locked.
Ann reported the door was locked. ¶ Ann reported the door was not locked.
The door is locked. ¶ Were the door not locked, we would go in.
The door is locked. ¶ Even though the sign says the door is not locked, we wait.
Ann is older than Bob. ¶ Supposedly Bob is older than Ann.
Ann is older than Bob. ¶ Unless Bob is older than Ann, we are done.
Ann is older than Bob. ¶ Given Bob is older than Ann, we would have a problem.
Ann is older than Bob. ¶ Say Bob is older than Ann. ¶ Then Ann is younger than Bob.
Ann is older than Bob. ¶ Take the opposite view. ¶ Bob is older than Ann.
Ann is older than Bob. ¶ Consider the opposite. ¶ Bob is older than Ann.
Ann is older than Bob. ¶ Option B: Bob is older than Ann.
Ann is older than Bob. ¶ Statement 2: Bob is older than Ann.
Ann is older than Bob. ¶ Bob is older than Ann - no.
Ann is older than Bob. ¶ Bob is older than Ann (false).
Ann is older than Bob. ¶ Bob is older than Ann: incorrect.
Ann is older than Bob. ¶ Bob is older than Ann, according to Cy.
Ann is older than Bob. ¶ Bob is older than Ann, Cy told me.
Ann is older than Bob. ¶ Cy told me a story. Bob is older than Ann there.
Ann is older than Bob. ¶ Let's check each option. ¶ Bob is older than Ann. ¶ No.
Ann is older than Bob. ¶ Test the statements. ¶ Bob is older than Ann. ¶ This one is wrong.
A > B ¶ The negation of this is B ≥ A.
A > B ¶ The converse, B > A, does not hold.
A > B ¶ B > A would be absurd.
A > B ¶ not B > A
A > B ¶ ¬(B > A)
A > B ¶ B > A implies C > A.
A > B ¶ B > A => C > A
A > B ¶ $B > A \Rightarrow C > A$
A > B ¶ $B > A \iff C > A$
A > B ¶ $B \not> A$
A > B ¶ By symmetry, the same works for B > A.
A > B ¶ On Monday, B > A.
On Monday, A > B. ¶ On Tuesday, B > A.
Before the trade, A > B. ¶ B > A
In 2020 Ann was taller than Bob. ¶ In 2024 Bob was taller than Ann.
It is 2020. ¶ Ann is taller than Bob. ¶ It is 2030. ¶ Bob is taller than Ann.
A > B ¶ Multiply both by -1 and rename. ¶ B > A
A > B ¶ A decreases. ¶ B > A
A > B ¶ B rises by 10. ¶ B > A
A > B ¶ A = A - 10 ¶ B > A
A = 5 ¶ B = 3 ¶ A > B ¶ B = 9 ¶ B > A
x > 5 ¶ The loop runs. x is halved. ¶ x < 3
x > 5 ¶ Similarly, for the other side we get x < 3.
2x > 10 ¶ x > 5 ¶ The second constraint is different. ¶ x < 3
The door is locked. ¶ The door is opened by Ann. ¶ The door is not locked.
The door is locked. ¶ The door has been unlocked. ¶ The door is not locked.
The door is locked. ¶ Ann uses her key. ¶ The door is not locked.
The test passes. ¶ I changed the code. ¶ The test does not pass.
The file does not exist. ¶ I will write it. ¶ The file exists.
The server is not running. ¶ I run the launcher. ¶ The server is running.
A > B, so we swap them. ¶ B > A
The door is locked, so Ann unlocks it. ¶ The door is not locked.
A > B ¶ We swap them, so B > A.
Ann is older than Bob. ¶ Bob is older than Ann, he said.
Ann is older than Bob. ¶ Bob is older than Ann, we are told by Cy.
The door is locked. ¶ From the outside, the door is not locked.
Ann is left of Bob. ¶ From the back, Bob is left of Ann.
Ann is older than Bob. ¶ From Cy's perspective, Bob is older than Ann.
"""


def rows(*tables):
    return [row for table in tables for row in table.strip().splitlines()]


@pytest.mark.parametrize(
    "row",
    rows(FORMULAS, ORDERINGS, STATES, AFTER_A_SCOPE, IN_CONTEXT)
    + rows(CONSISTENT, NOT_ASSERTED, CHANGED, LOOKALIKES),
)
def test_only_the_marked_steps_are_blamed(row):
    problem, _, steps = re.sub(r"\\n(?!ot)", "\n", row).rpartition(" § ")
    texts = steps.split(" ¶ ")
    trace = Trace(problem, tuple(Step(text.removeprefix("!")) for text in texts))
    blamed = [verdict is not None and verdict.score == 0 for verdict in check_consistency(trace)]
    assert blamed == [text.startswith("!") for text in texts]
