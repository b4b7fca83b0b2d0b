% What does the case say, and what is predicted for it?
% In:  value(F,V), value(F,N,Places), rounded(F), missing(F)     the case
%      feature(F,Slot,Kind), used(F), rejects(Slot,Value), code(Slot,Label,Value), recode(Slot,Value,Value)
%      valid_range(Slot,P), integer(Slot)
%      target(T,Slot), class(T,Class,P), has(Slot,Value), true(P)
% Out: prediction(T,Class), no_prediction(T), undecided(T), unseen(F), error(F,Why)
#defined value/2. #defined value/3. #defined rounded/1. #defined missing/1. #defined feature/3. #defined used/1.
#defined rejects/2. #defined code/3. #defined recode/3. #defined valid_range/2. #defined integer/1.

% Clingo sorts all text above the integers.
given(S,V)            :- value(F,L), feature(F,S,_), code(S,L,V).
given(S,blank)        :- missing(F), feature(F,S,_).
given(S,code(unseen)) :- value(F,L), feature(F,S,category), not code(S,L,_).
given(S,units(N,0))   :- value(F,N), feature(F,S,number), N <= 2147483647, not code(S,N,_).
given(S,units(N,P))   :- value(F,N,P), feature(F,S,number), N <= 2147483647, P <= 2147483647.
given(S,units(365*Y + Y/4 - Y/100 + Y/400 + (153*((M+9)\12) + 2)/5 + D - 719469, 0)) :-
    value(F,date(Year,M,D)), feature(F,S,date), 1 <= M <= 12, 1 <= D <= 31, Y = Year - (12-M)/10.

inexact(S) :- rounded(F), feature(F,S,_).
raw(read(S),N,0,-P) :- given(S,units(N,P)), not inexact(S).
raw(read(S),N,1,-P) :- given(S,units(N,P)), inexact(S).
has(S,W)       :- has(read(S),V), recode(S,V,W).
has(S,V)       :- has(read(S),V), not recode(S,V,_).
has(S,V)       :- given(S,V), not given(S,units(_,_)).

% The model computes with the binary number that is nearest to a decimal.
raw(binary(S),M,R+1,E) :- has(S,(M,R,E)), given(S,units(_,P)), P > 0.
has(binary(S),V)       :- has(S,V), given(S,units(_,P)), P <= 0.
has(binary(S),V)       :- has(S,V), given(S,V).
has(binary(S),blank)   :- has(S,blank), given(S,_).

named(F) :- value(F,_).
named(F) :- value(F,_,_).
named(F) :- missing(F).
stated(S) :- named(F), feature(F,S,_).

error(F,unknown_feature) :- named(F), not feature(F,_,_).
error(F,absent)          :- used(F), feature(F,S,_), not stated(S).
error(F,wrong_type)      :- named(F), feature(F,S,_), not given(S,_).
error(F,given_twice)     :- named(F), feature(F,S,_), given(S,V), given(S,W), V < W.
error(F,rejected)        :- named(F), feature(F,S,_), has(S,V), rejects(S,V).
error(F,out_of_range)    :- named(F), feature(F,S,_), has(S,(_,_,_)), valid_range(S,P), true(-P).
error(F,wrong_type)      :- named(F), feature(F,S,_), has(S,(M,_,E)), integer(S), -8 <= E < 0, M\10**(-E) != 0.
error(F,wrong_type)      :- named(F), feature(F,S,_), has(S,(M,_,E)), integer(S), E < -8, M != 0.
unseen(F)                :- named(F), feature(F,S,_), given(S,code(unseen)).

prediction(T,C)  :- class(T,C,P), true(P), not error(_,_).
no_prediction(T) :- target(T,S), has(S,blank), not error(_,_).
undecided(T)     :- target(T,_), not prediction(T,_), not no_prediction(T), not error(_,_).

#show prediction/2. #show no_prediction/1. #show undecided/1. #show unseen/1. #show error/2.
