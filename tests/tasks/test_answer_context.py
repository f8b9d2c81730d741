"""An answer is read with the question that it answers, and with the words that stand beside it."""

import pytest

from misstep import Step, Trace
from misstep.data.answers.correctness import is_correct

JARS = "A shop has 6 crates of 15 jars, and 15 break. How many jars are left?"
OPTIONS = "\nA. 4\nB. 8\nC. 16\nD. 32"

# Each entry: problem, reference, right replies, wrong replies. `;;` parts replies.
KINDS = [
    # One value, written twice
    ("", r"\frac{2}{7}", r"\boxed{\tfrac27 \approx 0.286} ;; **Answer: 2/7 ≈ 28.6%**"
     r" ;; \boxed{\frac27\ (\approx 0.29)} ;; \boxed{p = \frac27 \approx 0.29}",
     r"\boxed{\frac27 \approx 0.5} ;; \boxed{\frac37 \approx 0.43}"),
    ("", "0.286", r"\boxed{\frac27 \approx 0.286} ;; \boxed{p \approx 0.286}", r"\boxed{\frac27}"),
    ("", r"100\pi", r"\boxed{100\pi \approx 314} ;; Answer: 100π ≈ 314.16 cm²", r"\boxed{314}"),
    ("", r"\sqrt3 \approx 1.73", r"\boxed{\sqrt3} ;; \boxed{1.73}", r"\boxed{1.7}"),
    ("", "720", r"\boxed{720 = 8 \cdot 90} ;; \boxed{6!=720} ;; Answer: 720 (800 − 80)",
     r"\boxed{720 = 8 \cdot 91} ;; \boxed{n != 720} ;; \boxed{6 != 720} ;; Answer: 720 (730)"),
    # Named values, sets and domains
    ("", "(4, -1)",
     r"\boxed{x=4,\ y=-1} ;; Answer: y = -1 and x = 4 ;; $\boxed{a=4}$, $\boxed{b=-1}$"
     r" ;; \boxed{\begin{cases}x=4\\y=-1\end{cases}}",
     r"\boxed{x=-1, y=4} ;; \boxed{x=4, x=-1} ;; \boxed{x=4 \text{ or } y=-1}"),
    ("Find the pair (n, k).", "(7, 2)", r"\boxed{k=2, n=7}", r"\boxed{k=7, n=2}"),
    ("", "x=4, y=-1", r"\boxed{(4, -1)} ;; \boxed{(x, y) = (4, -1)}", r"\boxed{(-1, 4)}"),
    ("", r"(-\infty,0)\cup[2,\infty)", r"\boxed{x<0 \text{ or } x\ge2} ;; Answer: x ≥ 2 or x < 0",
     r"\boxed{x\le0 \text{ or } x\ge2} ;; \boxed{x<0 \text{ and } x\ge2}"
     r" ;; \boxed{x<0 \text{ or } 2x\ge4}"),
    ("", r"x<0 \text{ or } 1<x<2", r"\boxed{(-\infty,0)\cup(1,2)}", r"\boxed{(-\infty,2)}"),
    ("", "t-2", r"\boxed{t-2,\ t\neq-2} ;; \boxed{t-2 \quad (t \ne -2)}"
     r" ;; \boxed{t-2 \text{ for } t \ne -2}", r"\boxed{t+2,\ t\ne2}"),
    # Remarks, rivals, drafts and corrections
    (JARS, "75", r"\boxed{75} (or 5 whole crates) ;; The answer is 75, or 5 crates."
     r" ;; \boxed{75}⏎⏎Alternatively, 5 crates survive, so 5 × 15 = 75."
     r" ;; \boxed{75}⏎⏎Alternatively, 15 jars is one crate, and 5 × 15 = 75."
     r" ;; It is \boxed{75}, unlike 90, which is wrong."
     r" ;; The answer is 75, not 90, which is wrong."
     r" ;; It has \boxed{90} jars, leaving \boxed{75}. ;; The answer is 75, I think."
     r" ;; The stock was \boxed{90}, and the rest is \boxed{75}."
     r" ;; \boxed{75}⏎⏎Had 10 broken, the answer would be 80. ;; \boxed{75} (vs. 90 at first)"
     r" ;; \boxed{75}⏎⏎The answer would be 90 if none were broken. ;; \boxed{75}，其他选项都不对。"
     r" ;; \boxed{70}⏎⏎Correction: 75 ;; \boxed{70} 不对，应该是75。",
     r"\boxed{75} (or 76 jars) ;; \boxed{75}, or 76 ;; \boxed{75}, or maybe 76 pots"
     r" ;; \boxed{75}⏎⏎Alternatively, 76 jars remain. ;; \boxed{75}, or 76 unbroken glass jars"
     r" ;; \boxed{75}, or 76 items ;; \boxed{75}. Alternatively 76, or 90 - 15 = 75"
     r" ;; \boxed{74}, \boxed{75} ;; \boxed{74} jars and \boxed{75} jars"
     r" ;; It is \boxed{74}, or else it is \boxed{75}. ;; The answer is 75, but 76 also works."
     r" ;; The answer is 75, though 76 fits as well. ;; A close call: 74 versus 75."
     r" ;; 答案是75的一半。 ;; 答案在70和75之间。 ;; \boxed{75}⏎⏎Correction: 76"
     r" ;; \boxed{75}。错了，是76。 ;; You may expect 75, but that is a mistake."
     r" ;; \boxed{75}, which is wrong. ;; The answer cannot be 75. ;; There are at least 75 jars."),
    ("How many crates are left?", "5", "There are 75 jars, or 5 crates.", "5 crates, or 6 crates."),
    ("What is the rent?", "600",
     r"\boxed{600} euros, or 50 euros a month ;; It is $600, or $50 per month.",
     r"\boxed{600} euros, or 650 euros"),
    ("Find the largest and the smallest value.", "9, 2",
     r"The largest is \boxed{9}, and the smallest is \boxed{2}.", r"\boxed{2}"),
    # Arithmetic around a box
    (JARS, "75", r"$90 - 15 = \boxed{75}$ ;; - \boxed{75} ;; $\boxed{75}^\circ$ ;; **\boxed{75}**"
     r" ;; $15 + \boxed{75} = 90$ ;; $90 = 15 + \boxed{75}$ ;; \boxed{75} - 15 were lost",
     r"$-\boxed{75}$ ;; $3 \cdot \boxed{75}$ ;; $\boxed{75}^{3}$ ;; $\dfrac{1}{\boxed{75}}$"
     r" ;; $\frac{\boxed{75}}{3}$ ;; \boxed{75} - 1 ;; $\sqrt{\boxed{75}}$"),
    ("", "-75", r"$x = -\boxed{75}$", r"- \boxed{75}"),
    # Denials and bounds that the question asks for
    ("Which claim is false?" + OPTIONS, "C", r"So \boxed{C} is false. ;; **Answer: C** is wrong."
     " ;; A is correct. B is correct. So option C is incorrect. ;; C is false. The rest hold.",
     r"\boxed{C} is not the answer. ;; The answer is not C. ;; A is false, and C is false."),
    ("Which value can t never take?", "2",
     r"So t cannot be \boxed{2}. ;; Hence t can never equal 2.",
     "The answer cannot be 2. ;; I doubt that the answer is 2."),
    ("How many vans does it take to move 50 desks?", "7", "It takes at least 7 vans.", "Over 7."),
    # Letters
    ("What is 2 cubed?" + OPTIONS, "B", "The answer is B, I think. ;; 综上所述，选B ;; ∴选B"
     " ;; 答案：B（8） ;; 答案为Ｂ ;; I would guess B. ;; We rule out **A**. That leaves **B**.",
     "We can rule out **B**. ;; Choice B seems implausible. ;; Consider **B** first. Perhaps"
     " ;; Answer: B, though D is just as likely ;; So \\boxed{B} is incorrect. ;; 不选B"
     " ;; **B** can be eliminated. ;; 答案：B（4）"),
    # Yes and no
    ("Is 87 prime?", "No",
     r"No, 87 = 3 × 29. ;; **No.** It has 4 divisors. ;; Answer: No, 3 divides it",
     "Yes, it has 2 divisors. ;; No, or maybe yes. ;; No, 87 = 3 × 28. Wait, yes."),
    ("Is the sum finite? If so, what is it?", "2", "Yes, it converges to 2.", "Yes."),
    ("", "9", "Answer: 9 A ;; Answer: 9 F", "Answer: 9 B"),
    ("", "9 A", "Answer: 9", "Answer: 9 V"),
    # Text with digits in it
    ("", "3-ethylhexane", r"\boxed{\text{3-Ethylhexane}} ;; The product is 3-ethylhexane.",
     r"\boxed{\text{3-chlorohexane}} ;; \boxed{3} ;; The product is 3-hexanol."),
    ("", "June 9, 2021", r"\boxed{\text{9th June 2021}} ;; It falls on Wednesday, June 9, 2021."
     " ;; Answer: Jun 9, 2021",
     "Answer: July 9, 2021 ;; Answer: June 9, 2022 ;; Answer: May or June 9, 2021 ;; Answer: 2021"),
    ("", "Sunday at 5", "Answer: Sunday at 5:00", "Answer: Tuesday at 5"),
    ("", "02/04/2020", "Answer: 2/4/2020 ;; It is 02/04/2020.", "Answer: 04/08/2020"),
    ("", "Vitamin D3", "Answer: vitamin D3 ;; Answer: D3",
     "Answer: Receptor D3 ;; Answer: Vitamin K3"),
    ("", "SO2", r"\boxed{\text{SO}_2} ;; Answer: SO₂", "Answer: NO2 ;; Answer: 2"),
    ("", "Voyager 2", "Answer: Voyager 2 probe", "Answer: Mariner 2"),
    ("", "Ida by 4 votes", "Answer: Ida wins by 4", "Answer: Omar by 4 votes"),
    ("", "15% loss", "Answer: a loss of 15% ;; Answer: 15%",
     "Answer: 15% profit ;; It is a 15% gain."),
    ("", "2 units up", "Answer: up by 2 units", "Answer: 2 units down ;; It moves 2 units left."),
    ("", "She keeps 12 eggs", "Answer: 12 ;; Answer: Ida has 12 eggs left", "Answer: 13"),
    ("", "About 12 eggs", "Answer: There remain 12 eggs", "Answer: About 13 eggs"),
    ("", "The area is 12", "Answer: It covers 12 square metres", "Answer: The area is 13"),
    # Unfinished work
    ("Simplify 10:25.", "2:5", r"\boxed{2:5}", r"\boxed{10:25} ;; \boxed{4:10}"),
    ("Let g(t) = t^3 - 2. Compute g(2).", "6", r"\boxed{2^3 - 2 = 6}", r"\boxed{2^3 - 2}"),
    ("Find cos 30°.", r"\frac{\sqrt3}{2}", r"\boxed{\sqrt{3}/2}", r"\boxed{\cos\frac{\pi}{6}}"),
    ("Convert 45 degrees to radians.", r"\frac{\pi}{4}", r"\boxed{\frac14\pi}",
     r"\boxed{\frac{45\pi}{180}} ;; \boxed{45 \cdot \frac{\pi}{180}}"),
    (r"Split $\frac{1}{x^2+x}$ into partial fractions.", r"\frac1x - \frac1{x+1}",
     r"\boxed{-\frac{1}{x+1} + \frac{1}{x}}", r"\boxed{\frac{1}{x(x+1)}}"),
    ("Give the line's equation in terms of $x$ and $y$.", "y=4x-1",
     r"\boxed{4x-y=1}", r"\boxed{4x+y=1}"),
    ("Write y in terms of x.", "y=4x-1", r"\boxed{y=-1+4x}", r"\boxed{4x-y=1}"),
]  # fmt: skip


@pytest.mark.parametrize(("problem", "reference", "right", "wrong"), KINDS)
def test_only_the_right_replies_pass(problem, reference, right, wrong):
    def passes(reply):
        return is_correct(Trace(problem, (Step(reply.replace("⏎", "\n")),)), reference)

    assert [reply for reply in right.split(" ;; ") if not passes(reply)] == []
    assert [reply for reply in wrong.split(" ;; ") if passes(reply)] == []
