from . import transformers as transformers, trl as trl, verl as verl
