int second(int);
int first(int x) { return 100 + second(x); }
